import pytest
from helpers.platforms import linux_only

from vadscan.workers import processes


@linux_only
@pytest.mark.parametrize("limit_path", ["box/memory.max", "memory.max", "memory/box/own/memory.limit_in_bytes"])
def test_available_memory_respects_cgroup_limit(tmp_path, monkeypatch, limit_path):
    for name, text in (("cgroup", "0::/box/own\n"), ("box/own/memory.max", "max\n"), (limit_path, "900000000\n")):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(processes, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(processes, "PROCESS_CGROUPS_PATH", tmp_path / "cgroup")
    assert processes.get_available_bytes() < 900_000_000
