"""One catalog over two stores of DataHub's metadata: a server and a file."""
