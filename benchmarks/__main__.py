"""Run the sections in turn, and write their tables and the chart into the docs."""

import argparse
import json
import os
import platform
import re
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks import accuracy, curves, family, freshness, platforms, report, sections, viewing
from benchmarks.bench import Bench
from mfspark.cli.session import embedded_session
from mfspark.engines.resources import usable_cores

PACKAGES = ("pyspark", "delta-spark", "numba", "numpy", "pyarrow", "implicit", "irspack", "cmfrec",
            "scikit-surprise", "myfm")  # fmt: skip
SPEED = [
    sections.cluster,
    sections.memory,
    sections.defaults,
    platforms.program,
    platforms.variants,
    sections.operations,
    sections.scale,
    family.models,
    family.rivalry,
    family.judging,
    viewing.reporting,
    freshness.nightly,
    freshness.warm,
]
ACCURACY = [accuracy.ratings, accuracy.temporal, accuracy.implicit, accuracy.sampled, curves.curves]
SECTIONS = {section.__name__: section for section in SPEED + ACCURACY}


def describe(jvm: Any) -> str:
    blas = jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        raise SystemExit(f"MLlib loaded {blas}, which is no fair peer. Install libopenblas-dev.")
    libraries = Path(f"/proc/{jvm.ProcessHandle.current().pid()}/maps").read_text()
    loaded = ", ".join(sorted(set(re.findall(r"/(lib(?:open)?blas[\w.-]*\.so)", libraries))))
    (processor, *_) = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"{usable_cores()} cores of an {processor}; Python {platform.python_version()}, "
        f"Java {jvm.System.getProperty('java.version')}, {packages}. "
        f"MLlib loaded {blas} over {loaded}."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS)
    parser.add_argument("--accuracy", action="store_true", help="in place of the speed sections")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "mfspark-bench"))
    parser.add_argument("--docs", type=Path, default=Path("docs"), help="whose tables to fill")
    parser.add_argument("--large", default="large", help="another workload, for a quick trial")
    options = parser.parse_args()

    if "OPENBLAS_CORETYPE" in os.environ:
        raise SystemExit("Unset OPENBLAS_CORETYPE: it can hold the peers to slower kernels.")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # every core already runs a task
    # MLlib's lineage needs the deep stack.
    jvm = {"spark.driver.memory": "8g", "spark.driver.extraJavaOptions": "-Xss16m"}
    bench = Bench(
        embedded_session(settings=jvm), options.folder.absolute(), options.docs, options.large
    )
    report.fill(options.docs, "machine", describe(bench.spark._jvm))
    bench.folder.mkdir(parents=True, exist_ok=True)
    kept = bench.folder / f"results-{bench.large}.json"
    results = json.loads(kept.read_text()) if kept.exists() else {}
    chosen = options.sections or [s.__name__ for s in (ACCURACY if options.accuracy else SPEED)]
    for section in chosen:
        results[section] = []
        for row in SECTIONS[section](bench):
            print(section, row, flush=True)
            results[section].append(row)
        kept.write_text(json.dumps(results))
        report.fill(options.docs, section, report.markdown(report.with_speed_ups(results[section])))
    if {"cluster", "memory"} <= results.keys() and {"cluster", "memory"} & set(chosen):
        report.chart(results, options.docs / "performance.png")


if __name__ == "__main__":
    main()
