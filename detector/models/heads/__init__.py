"""A head's layers. One module per head, each naming its class HEAD."""
