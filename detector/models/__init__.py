"""Networks in torch: backbones, necks, heads and their losses, checkpoints, and the torch back end."""
