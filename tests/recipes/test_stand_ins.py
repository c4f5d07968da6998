from lab.projects.recipes.stand_ins import table


def test_the_stand_in_for_autotools_has_all_that_its_members_have():
    members = {package for name in ("Autoconf", "Automake", "libtool") for package in table()[name].packages}
    assert members == set(table()["Autotools"].packages)
