"""Self-attention over the cells of a feature map."""

from torch import Tensor
from torch.nn import functional
from torch.overrides import wrap_torch_function


@wrap_torch_function(lambda *maps: maps)  # a trace then sees one call, which holds no size
def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """One head of scaled dot-product attention. All maps are (batch, channels, rows, columns)."""
    queries, keys, values = (each.flatten(2).mT[:, None] for each in (query, key, value))
    return functional.scaled_dot_product_attention(queries, keys, values)[:, 0].mT.reshape(value.shape)
