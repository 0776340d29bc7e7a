"""One step of pruning: measure what each channel is worth, and remove the least useful until a saving is reached."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from detector.compression.costs import Cost
from detector.compression.groups import channel_groups
from detector.compression.selection import Selection, fewest_channels
from detector.compression.sensitivity import measure_sensitivities
from detector.compression.surgery import convolution_shapes, skip_attention, with_channels
from detector.models.arrays import as_input
from detector.models.checkpoint import Checkpoint
from detector.models.criteria.criterion import Criterion
from detector.models.importers.batch_norm import measure_statistics
from detector.models.network import Network
from detector.training.data.batches import Batch, Batches, Place

IMAGES = 64  # on which channels are measured
STATISTICS_BATCHES = 2


@dataclass(frozen=True)
class Pruner:
    criterion: Criterion
    batches: Sequence[Batch]  # of training images

    @classmethod
    def of(cls, criterion: Criterion, batches: Batches) -> Self:
        count = math.ceil(IMAGES / batches.schedule.batch_size)
        return cls(criterion, [batches[Place(*divmod(each, len(batches)))] for each in range(count)])

    def lightened(self, checkpoint: Checkpoint) -> Checkpoint:
        """With the changes that come before any channel goes."""
        network = checkpoint.network()
        # A layer that was frozen has another dataset's statistics, and would change as soon as it trains.
        norms = [each for each in network.modules() if isinstance(each, nn.BatchNorm2d)]
        measure_statistics(network, torch.cat(self._images()), norms)
        skip_attention(network)
        return _as_checkpoint(network, checkpoint)

    def cutter(self, checkpoint: Checkpoint) -> Callable[[Cost], Checkpoint]:
        """Measure the channels. Each call of the result then removes more of them, until it has saved that much."""
        network, card = checkpoint.network(), checkpoint.card
        groups, shapes = channel_groups(network), convolution_shapes(network, card.image_size)
        readers = {name: network.get_submodule(name) for group in groups for name in group.readers}
        selection = Selection(groups, shapes, measure_sensitivities(readers, self._losses(network.train())))

        def cut(saving: Cost) -> Checkpoint:
            selection.save(saving)
            pruned = with_channels(network, card, selection.kept, selection.sensitivities)
            update_bn(self._images(), pruned)
            return _as_checkpoint(pruned, checkpoint)

        return cut

    def _images(self) -> list[Tensor]:
        return [as_input(batch.pixels) for batch in self.batches[:STATISTICS_BATCHES]]

    def _losses(self, network: Network) -> Iterator[Tensor]:
        for pixels, labels in self.batches:
            yield torch.stack(list(self.criterion(network(as_input(pixels)), labels).values())).sum()


def smallest(checkpoint: Checkpoint) -> Checkpoint:
    """With as few channels as pruning ever leaves. It finds nothing, and only shows what can be reached."""
    network = checkpoint.network()
    shapes = convolution_shapes(network, checkpoint.card.image_size)
    kept = {group: torch.arange(fewest_channels(group, shapes)) for group in channel_groups(network)}
    return _as_checkpoint(with_channels(network, checkpoint.card, kept, {}), checkpoint)


def _as_checkpoint(network: Network, parent: Checkpoint) -> Checkpoint:
    description = replace(parent.description, architecture=network.architecture, ranges=None)
    return replace(parent, description=description, weights=network.state_dict())
