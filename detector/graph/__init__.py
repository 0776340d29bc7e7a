"""A network as a list of operators, for export and int8. Everywhere else a network is an `nn.Module`."""
