name: tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # The packages move on even when the code does not.

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
        with:
          activate-environment: true
      - run: uv pip install --torch-backend cpu -e ".[test]"
      - if: runner.os == 'Windows' # Windows takes no notice of TZ, which the tests set.
        run: tzutil /s UTC
      - run: playwright install chrome
        if: runner.os != 'Linux'
      - run: pytest
