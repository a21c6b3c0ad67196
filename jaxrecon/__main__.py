"""`python -m jaxrecon`, for a checkout that is not installed."""

from jaxrecon.cli import app

if __name__ == "__main__":
    app(prog_name="jaxrecon")
