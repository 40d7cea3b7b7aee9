"""Installs the wheel, the source package and a git URL into fresh environments, and uses each. Run: make dist-check"""

import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check(requirement, folder):
    def run(program, *arguments, succeeds=True):
        done = subprocess.run([folder / "bin" / program, *arguments], cwd=folder, capture_output=True, text=True)
        if (done.returncode == 0) != succeeds:
            sys.exit(f"{program} {arguments} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done.stdout + done.stderr

    def expect(text, output):
        if text not in output:
            sys.exit(f"expected {text!r} in:\n{output}")

    venv.create(folder, with_pip=True)
    install = "install", "--no-compile", "--constraint", ROOT / "constraints.txt"
    run("pip", *install, f"pllkit @ {requirement}")
    expect(str(folder), run("python", "-c", "import pllkit; print(pllkit.__file__)"))
    expect("site-packages", str([*folder.glob("lib/*/site-packages/pllkit/py.typed")]))
    expect(
        "test accuracy",
        run("python", "-c", re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]),
    )
    (folder / "pets.csv").write_text("weight,labels\n1.5,cat;dog\n2.0,fox\n0.5,cat\n")
    expect("tools", run("pllkit", "inspect", "pets.csv", succeeds=False))
    run("pip", *install, f"pllkit[tools] @ {requirement}")
    expect("fox", run("pllkit", "inspect", "pets.csv", "--json"))
    expect("page.js", str([*folder.glob("lib/*/site-packages/pllkit/review/page/*")]))
    print(f"ok: {requirement}", flush=True)


def main():
    with tempfile.TemporaryDirectory() as dist:
        subprocess.run([sys.executable, "-m", "build", "--outdir", dist, ROOT], check=True, stdout=subprocess.DEVNULL)
        for requirement in [
            *(path.as_uri() for path in sorted(Path(dist).iterdir())),
            f"git+{ROOT.as_uri().replace('://', '://localhost', 1)}",
        ]:
            with tempfile.TemporaryDirectory() as folder:
                check(requirement, Path(folder).resolve())


if __name__ == "__main__":
    main()
