import os
import subprocess
import sys

from jssvm.runtime import cache

# The first line compiles before the cache is on, which must not keep it off.
SCRIPT = """
import sys, jax, jssvm
jax.jit(lambda x: x - 1)(1.0)
jssvm.enable_compilation_cache(sys.argv[1])
jax.monitoring.register_event_listener(lambda event, **_: print(event))
jax.jit(lambda x: x + 1)(1.0)
"""


def test_a_second_process_reads_what_the_first_compiled_and_a_full_folder_is_trimmed(tmp_path):
    for number in range(cache.MOST_PROGRAMS + 5):
        (old := tmp_path / f"jit_old-{number:064x}-cache").touch()
        os.utime(old, (number, number))
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    command = [sys.executable, "-c", SCRIPT, tmp_path]
    first, second = (subprocess.check_output(command, env=plain, text=True) for _ in range(2))
    assert "cache_misses" in first and "cache_hits" not in first
    assert "cache_hits" in second and "cache_misses" not in second
    assert len(os.listdir(tmp_path)) == cache.MOST_PROGRAMS


def test_the_least_recently_used_programs_go_and_other_files_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 25)
    names = ["my-cache", *(f"jit_f-{number:064x}-cache" for number in (2, 0, 3, 1))]
    for used, name in enumerate(names):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (used, 0))
    cache._trim(str(tmp_path))
    assert set(os.listdir(tmp_path)) == {"my-cache", *names[-2:]}
