"""Commands that make cohorts and models, and judge them."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from bandwise.daemon.cli import options as o
from bandwise.daemon.cli.output import Result, bars
from bandwise.daemon.cli.parallel import parallel

Data = Annotated[Path, Argument(help="A manifest of cubes, or a table of spectra (CSV).")]
MaxBands = Annotated[
    int | None,
    Option(min=1, help="Use this many bands.  [default: the fewest that lose under 1 point]"),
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


def train(
    data: Data,
    out: Annotated[Path, Option(help="The model file to write.")],
    features: Literal["best-basis", "random", "pca", "full", "rgb"] = "best-basis",
    max_bands: MaxBands = None,
    n_features: FeatureCount = 16,
    measure: Measure = "fisher",
    classifier: Classifier = "logistic",
    nuclei: Nuclei = False,
    window_px: Window = None,
    vary_stains: VaryStains = False,
    seed: o.Seed = 0,
    values: o.Values = None,
    white: o.White = None,
    dark: o.Dark = None,
    wavelengths: o.Wavelengths = None,
    pixel_size_um: o.PixelSize = None,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    overwrite: o.Overwrite = False,
) -> Result:
    """Fit a model, validate it on unseen patients, and save it."""
    from bandwise.daemon.jobs.cohort import load_cohort
    from bandwise.daemon.jobs.describing import describe_model
    from bandwise.daemon.jobs.training import train_cohort
    from bandwise.drivers.atomic import replacing
    from bandwise.models.card import Recipe

    recipe = Recipe(
        features=features,
        n_features=n_features,
        measure=measure,
        classifier=classifier,
        max_bands=max_bands,
        vary_stains=vary_stains,
        seed=seed,
    )
    cubes = o.cube_options(values, white, dark, wavelengths, pixel_size_um)
    with replacing(out, overwrite=overwrite) as draft, parallel(jobs, scheduler), bars() as bar:
        reading = bar("Reading cubes")
        cohort = load_cohort(
            data, nuclei=nuclei, window_px=window_px, seed=seed, progress=reading, **cubes
        )
        model = train_cohort(cohort, recipe, draft, bar("Validating"))
    facts, text = describe_model(model)
    if cohort.skipped_objects:
        text += f"\nSkipped {cohort.skipped_objects} annotated objects with no class or no area."
    facts |= {"path": str(out), "skipped_objects": cohort.skipped_objects}
    return Result(facts, f"{text}\nSaved {out}")
