import pytest


@pytest.fixture(scope="session")
def recipes_cache(make_lab):
    return make_lab().cache


@pytest.fixture
def lab(make_lab, recipes_cache):
    """These tests share a cache, since fetching and unpacking EasyBuild takes longer than most of them."""
    lab = make_lab()
    lab.cache, lab.env["LAB_CACHE"] = recipes_cache, str(recipes_cache)
    lab.env["EASYBUILD_EXTRA_SOURCE_URLS"] = ""
    return lab
