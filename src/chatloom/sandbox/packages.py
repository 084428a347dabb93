"""Third-party packages for Python code: which to grant, and where the granted ones are."""

import hashlib
import importlib.util
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from chatloom.errors import SetupError
from chatloom.sandbox.settings import CodeSettings, add_line
from chatloom.settings import home

_INSTALL_SECONDS = 900
_NAME = re.compile(r"[\w.-]+")
_DISTRIBUTIONS = {
    "Crypto": "pycryptodome",
    "Cryptodome": "pycryptodomex",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "fitz": "pymupdf",
    "jwt": "pyjwt",
    "markdown_it": "markdown-it-py",
    "mpl_toolkits": "matplotlib",
    "mysql": "mysql-connector-python",
    "pdfminer": "pdfminer-six",
    "pptx": "python-pptx",
    "pylab": "matplotlib",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def _name(requirement: str) -> str:
    match = _NAME.match(requirement)
    return re.sub(r"[-_.]+", "-", match[0]).lower() if match else requirement


def distribution_of(module: str) -> str | None:
    """The package to install for an import; None for the standard library."""
    top = module.partition(".")[0]
    return None if top in sys.stdlib_module_names else _DISTRIBUTIONS.get(top, _name(top))


def is_granted(module: str, settings: CodeSettings) -> bool:
    return distribution_of(module) in {_name(package) for package in settings.packages}


def grant_step(modules: Iterable[str], settings: CodeSettings) -> str | None:
    """A message with the config line that grants the missing packages for these imports, if any."""
    missing = sorted({name for m in modules if (name := distribution_of(m)) and not is_granted(m, settings)})
    if not missing:
        return None
    return f"The code needs {', '.join(missing)}: {add_line('packages', [*settings.packages, *missing])}."


def paths_of_modules(modules: Iterable[str]) -> list[Path]:
    """Where chatloom's own copies of these top-level modules are."""
    paths = []
    for module in modules:
        spec = importlib.util.find_spec(module)
        if not spec or not spec.origin:
            raise SetupError(f"The module {module} is missing: install chatloom again.")
        paths.append(Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin))
    return paths


def provide(requirements: Sequence[str]) -> list[Path]:
    """The paths to import from: chatloom's own packages if it has them all, else a separate install."""
    present = _already_installed(requirements)
    return sorted(_install(requirements).iterdir()) if present is None else present


def _already_installed(requirements: Sequence[str]) -> list[Path] | None:
    from importlib import metadata

    if not all(map(_NAME.fullmatch, requirements)):
        return None
    wanted = set(map(_name, requirements))
    pending, seen, paths = list(wanted), set(wanted), set[Path]()
    while pending:
        name = pending.pop()
        distribution = next(iter(metadata.distributions(name=name)), None)
        if not distribution or not distribution.files:
            if name in wanted:
                return None
            continue  # a dependency for another platform
        tops = {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
        paths |= {Path(str(distribution.locate_file(top))) for top in tops}
        needs = {_name(need) for need in distribution.requires or [] if not re.search(r"\bextra *==", need)}
        pending += needs - seen
        seen |= needs
    return sorted(paths)


def _install(requirements: Sequence[str]) -> Path:
    identity = [sys.implementation.cache_tag, sysconfig.get_platform(), *sorted(requirements)]
    folder = home().absolute() / "packages" / hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    if folder.is_dir():
        return folder
    failed = f"Could not install the code's packages ({', '.join(requirements)})"
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The rename is atomic, so another process that installs the same list does no harm.
        with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
            target = Path(staging, "packages")
            command = [*_installer(), "--quiet", "--target", str(target), *requirements]
            subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_INSTALL_SECONDS
            )
            target.rename(folder)
    except subprocess.CalledProcessError as error:
        reason = error.stderr.decode(errors="replace").strip()[-400:]
        raise SetupError(f"{failed}. Check `packages` under [code] in chatloom.toml.\n{reason}") from None
    except subprocess.TimeoutExpired:
        raise SetupError(f"{failed} within {_INSTALL_SECONDS} s.") from None
    except OSError as error:
        if not folder.is_dir():
            raise SetupError(f"{failed}: {error}") from None
    return folder


def _installer() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-Im", "pip", "install", "--no-input", "--disable-pip-version-check"]
    if uv := shutil.which("uv"):
        return [uv, "pip", "install", "--compile-bytecode", "--python", sys.executable]
    raise SetupError("Installing packages for code needs pip or uv. Run `python -m ensurepip`.")
