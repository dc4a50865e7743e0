"""The one path to a verdict. The command line, pull requests and Dagster all come through here."""
