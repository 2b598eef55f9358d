"""Commands that make cohorts and models, and judge them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Argument, Option

from bandwise.daemon.cli import options as o
from bandwise.daemon.cli.output import Result, bars
from bandwise.daemon.cli.parallel import parallel

if TYPE_CHECKING:
    from bandwise.daemon.jobs.cohort import Cohort
    from bandwise.models.card import Recipe

Data = Annotated[Path, Argument(help="A manifest of cubes, or a table of spectra (CSV).")]
MaxBands = Annotated[
    int | None,
    Option(min=1, help="Use this many bands.  [default: as few as a best basis needs]"),
]
FeatureCount = Annotated[int, Option(min=1, max=1024, help="How many features to keep.")]
Measure = Annotated[
    Literal["fisher", "j-divergence", "hellinger", "euclidean"],
    Option(help="How the best basis compares classes."),
]
Classifier = Annotated[Literal["logistic", "network"], Option()]
Nuclei = Annotated[bool, Option("--nuclei", help="Learn from, and pool over, nuclei only.")]
Window = Annotated[
    int | None,
    Option(min=1, max=255, help="The side of the pooled square.  [default: 15; 31 for nuclei]"),
]
VaryStains = Annotated[bool, Option(help="Train as if on many strengths of staining.")]
Backbone = Annotated[
    str,
    Option(envvar="BANDWISE_BACKBONE", help="For morphology: a folder, or a Hugging Face model."),
]


def simulate(
    folder: Annotated[Path, Argument(help="A new or empty folder.")],
    patients: int = 20,
    effect: Annotated[float, Option(help="The spectral effect of cancer; 0 for none.")] = 1,
    seed: o.Seed = 0,
    size: o.Size = "512x512",
    wavelengths: Annotated[str, Option(metavar="NM")] = "420:730:10",
    mixed: Annotated[
        bool, Option("--mixed", help="Both classes in each field, annotated.")
    ] = False,
) -> Result:
    """Write a labelled cohort of simulated patients."""
    from bandwise.daemon.config import Config
    from bandwise.simulators.cohort import write_cohort

    rows, columns = shape = o.parse_size(size)
    simulator = {"rows": rows, "columns": columns, "effect": effect}
    checked = Config.model_validate(
        {"simulator": simulator, "wavelengths_nm": o.parse_wavelengths(wavelengths)}
    )
    with bars() as bar:
        manifest = write_cohort(
            folder,
            patients,
            effect=effect,
            seed=seed,
            shape=shape,
            wavelengths_nm=checked.wavelengths_nm,
            mixed=mixed,
            progress=bar("Simulating patients"),
        )
    data = {"manifest": str(manifest), "patients": patients, "effect": effect, "simulated": True}
    return Result(data, f"Wrote {patients} simulated patients: {manifest}")


class Training(NamedTuple):
    data: Path
    load: Callable[..., "Cohort"]
    """Reads the cohort as some recipes need it."""
    recipe: Callable[..., "Recipe"]
    """Gives the recipe for a family of features."""


def _training(
    data: Data,
    max_bands: MaxBands = None,
    n_features: FeatureCount = 16,
    measure: Measure = "fisher",
    classifier: Classifier = "logistic",
    nuclei: Nuclei = False,
    window_px: Window = None,
    vary_stains: VaryStains = False,
    backbone: Backbone = "facebook/dinov2-small",
    seed: o.Seed = 0,
) -> Training:
    from bandwise.daemon.jobs.cohort import load_cohort
    from bandwise.models.architecture.backbone import open_backbone
    from bandwise.models.card import Recipe

    def load(recipes: list[Recipe], **options: Any) -> "Cohort":
        if any(recipe.reads_architecture for recipe in recipes):
            options["backbone"] = open_backbone(backbone)
        return load_cohort(data, nuclei=nuclei, window_px=window_px, seed=seed, **options)

    recipe = partial(
        Recipe,
        n_features=n_features,
        measure=measure,
        classifier=classifier,
        max_bands=max_bands,
        vary_stains=vary_stains,
        seed=seed,
    )
    return Training(data, load, recipe)


@o.groups(training=_training, cubes=o.cube_options, cores=parallel)
def train(
    training: Training,
    cubes: dict[str, Any],
    cores: AbstractContextManager[None],
    out: Annotated[Path, Option(help="The model file to write.")],
    features: Literal[
        "best-basis", "random", "pca", "full", "rgb", "morphology", "both"
    ] = "best-basis",
    overwrite: o.Overwrite = False,
) -> Result:
    """Fit a model, validate it on unseen patients, and save it."""
    from bandwise.daemon.jobs.describing import describe_model
    from bandwise.daemon.jobs.training import train_cohort

    data, load, recipe = training
    with _writing(out, data, overwrite) as draft, cores, bars() as bar:
        chosen = recipe(features=features)
        cohort = load([chosen], progress=bar("Reading cubes"), **cubes)
        model = train_cohort(cohort, chosen, draft, bar("Validating"))
    facts, text = describe_model(model)
    facts |= {"path": str(out), "skipped_objects": cohort.skipped_objects}
    return Result(facts, f"{text}\n{_notes(cohort)}Saved {out}")


@o.groups(training=_training, cubes=o.cube_options, cores=parallel)
def evaluate(
    training: Training,
    cubes: dict[str, Any],
    cores: AbstractContextManager[None],
    features: Annotated[
        list[str] | None,
        Option(
            help="best-basis (the default), random, pca, full, rgb, or all of these; "
            "morphology or both; several with commas."
        ),
    ] = None,
    report: Annotated[Path | None, Option(help="Write an HTML report here.")] = None,
    positive: Annotated[str | None, Option(help="The class that sensitivity is about.")] = None,
    overwrite: o.Overwrite = False,
) -> Result:
    """Cross-validate by patient, and show what ignoring patients would claim."""
    from bandwise.daemon.jobs.evaluation import evaluate
    from bandwise.daemon.jobs.training import families_for

    data, load, recipe = training
    names = dict.fromkeys(",".join(features or ["best-basis"]).replace(",", " ").lower().split())
    recipes = [recipe(features=name) for name in names or [""] if name != "all"]
    page = _writing(report, data, overwrite) if report else nullcontext()
    with page as draft, cores, bars() as bar:
        cohort = load(recipes, progress=bar("Reading cubes"), **cubes)
        beside = families_for(cohort) if "all" in names else []
        if cohort.backbone and not cohort.samples.rgb:
            beside += ["best-basis", "morphology", "both"]
        names.pop("all", None)
        recipes = [recipe(features=name) for name in names | dict.fromkeys(beside)]
        evaluation = evaluate(cohort, recipes, positive, bool(report), bar("Validating"))
        if draft:
            from bandwise.daemon.report.page import write_report

            write_report(evaluation, draft)
    text = f"{_notes(cohort)}{evaluation.text()}" + (f"\n\nReport: {report}" if report else "")
    return Result(evaluation.facts() | {"report": report and str(report)}, text)


def _writing(path: Path, data: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """Refuses a wrong target now, and not after the fitting."""
    from bandwise.drivers.atomic import replacing

    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    if path.exists() and path.samefile(data):
        raise ValueError(f"{path} is the training data. Choose another name.")
    return replacing(path, overwrite=overwrite)


def _notes(cohort: "Cohort") -> str:
    count = cohort.skipped_objects
    notes = f"Skipped {count} annotated objects with no class or no area.\n" if count else ""
    if cohort.backbone and not cohort.pixel_size_um:
        notes += "No image gives its pixel size, so a 20x scan was assumed. See --pixel-size-um.\n"
    return notes
