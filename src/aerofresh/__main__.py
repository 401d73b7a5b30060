"""`python -m aerofresh`."""

from aerofresh.cli import run_as_process

if __name__ == "__main__":
    raise SystemExit(run_as_process())
