from vadscan.cli import main

main(prog_name="vadscan")
