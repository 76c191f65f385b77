"""Progress bars on standard error."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import jax

from jssvm.runtime.options import NUMBER, check, one_of

VERBOSE = NUMBER | one_of("auto")
Show = Callable[[float, str], None]  # called with the amount done, and a status text

_QUIET_SECONDS = 2  # with "auto", work that ends sooner shows nothing


@contextlib.contextmanager
def bar(verbose: bool | str, name: str, total: float | None) -> Iterator[Show]:
    """A progress bar, or a counter if `total` is None. "auto" shows it only on a terminal."""
    check(VERBOSE, verbose=verbose)
    automatic = isinstance(verbose, str)
    if not (sys.stderr and sys.stderr.isatty() if automatic else verbose) or jax.process_index():
        yield lambda done, remark: None
        return
    from tqdm.auto import tqdm

    done = "{n} fits" if total is None else "{percentage:3.0f}%|{bar}|"
    with tqdm(
        desc=name,
        total=total,
        bar_format=f"{{desc}}: {done} {{elapsed}}{{postfix}}",
        leave=False,
        miniters=0,
        delay=automatic * _QUIET_SECONDS,
    ) as shown:

        def show(done: float, remark: str) -> None:
            shown.set_postfix_str(remark, refresh=False)
            shown.update(done - shown.n)

        yield show
