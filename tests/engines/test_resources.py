from mfspark.engines.resources import free_memory, usable_cores


def test_a_container_s_limits_count_but_not_its_page_cache(tmp_path):
    files = {
        "memory.max": "1000",
        "memory.current": "900",
        "memory.stat": "anon 200\ninactive_file 600",
        "cpu.max": "50000 100000",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert (free_memory(tmp_path), usable_cores(tmp_path)) == (700, 1)
    (tmp_path / "memory.max").write_text("max")
    assert free_memory(tmp_path) > 1000
