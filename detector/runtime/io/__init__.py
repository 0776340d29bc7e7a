"""Sources and outputs: what `detector predict` reads, and what it writes."""
