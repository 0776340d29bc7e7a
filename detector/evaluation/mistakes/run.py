"""One search for label mistakes, from a dataset and a model to the two files."""

from collections import Counter
from dataclasses import replace

import numpy as np

from detector.core.card import ModelCard
from detector.core.console import say, track
from detector.core.outputs import Outputs
from detector.datasets.classes import select_classes
from detector.datasets.dataset import EVERY_CLASS, Dataset, Sample
from detector.evaluation.mistakes.opinions import opinions
from detector.evaluation.mistakes.ranking import Suspect, suspects_in
from detector.evaluation.mistakes.report import PAGE, TABLE, ranking_page, ranking_table
from detector.runtime.predictor import Predictor
from detector.runtime.prelabels import Numbering

LIKELY = 0.5


def find_mistakes(dataset: Dataset, predictor: Predictor, model_name: str, outputs: Outputs) -> list[Suspect]:
    """Every label and every object that may lack one, the likeliest mistake first."""
    dataset, dataset_ids = _as_the_model_knows_it(dataset, predictor.card)
    samples = dataset.samples
    judged = track(opinions(predictor, samples, dataset_ids), "Looking for label mistakes", len(samples))
    suspects = (each for pair in zip(samples, judged, strict=True) for each in suspects_in(*pair))
    ranking = sorted(suspects, key=lambda each: -each.suspicion)

    outputs.write_text(outputs.folder / TABLE, ranking_table(ranking, dataset))
    outputs.write_text(outputs.folder / PAGE, ranking_page(ranking, dataset, model_name, predictor.card.pixel_range))
    likely = Counter(each.kind for each in ranking if each.suspicion >= LIKELY)
    kinds = ", ".join(f"{kind} {count:,}" for kind, count in likely.most_common())
    say(f"Likely label mistakes: {kinds or 'none'}. See {outputs.folder / PAGE}, and {TABLE} for the whole ranking.")
    return ranking


def _as_the_model_knows_it(dataset: Dataset, card: ModelCard) -> tuple[Dataset, np.ndarray]:
    """Renamed as in training, with the boxes of classes that the model lacks as ignore regions."""
    unknown = set(dataset.class_names) - set(card.class_names)
    dataset = select_classes(
        dataset, None, (), {old: new for old, new in card.renamed_classes.items() if old in unknown}
    )
    numbering = Numbering.of(card, dataset)
    if unchecked := numbering.new_to_model:
        say(f"Classes that the model lacks, whose labels are not judged: {', '.join(unchecked)}.")

    def judged(sample: Sample) -> Sample:
        is_known = np.isin(sample.class_ids, numbering.of_model[numbering.of_model >= 0])
        class_ids = np.where(is_known, sample.class_ids, EVERY_CLASS)
        return replace(sample, class_ids=class_ids, ignored=sample.ignored | ~is_known)

    splits = {split: list(map(judged, samples)) for split, samples in dataset.splits.items()}
    return replace(dataset, splits=splits), numbering.of_model
