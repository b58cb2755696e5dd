"""`python -m jaxrl_struct.cli`, which is the command `jaxrl-struct`."""

from jaxrl_struct.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
