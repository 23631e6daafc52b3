from numba.core import caching

from pleura.preprocessing.compiling import kernel


def test_a_kernel_runs_where_its_machine_code_cannot_be_kept(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    assert kernel()(lambda number: number + 1)(1) == 2
