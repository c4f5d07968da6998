"""Make a path such as lib/python%(pyshortver)s name the interpreter that stands in."""
# mypy: ignore-errors

import re

_PREFIXES = {"Python": "py", "Perl": "perl"}
_NAMES_A_FILE = re.compile(r"version|source|patches|checksums|dependencies|^start_dir$")


def use_versions_of_stand_ins(ec, versions):
    """Make templates such as %(pyver)s give the stand-ins' versions.

    `versions` has each stand-in's wanted and real version. Sources and modules keep the wanted one.
    """
    from easybuild.framework.easyconfig import easyconfig

    wanted, real = ({}, {})
    for name in _PREFIXES.keys() & versions.keys():
        for templates, version in zip((wanted, real), versions[name], strict=True):
            major, minor, *_ = f"{version}.0".split(".")
            parts = {"": version, "short": f"{major}.{minor}", "maj": major, "min": minor}
            templates |= {f"{_PREFIXES[name]}{part}ver": text for part, text in parts.items()}
    with ec.disable_templating():
        before = {key: ec[key] for key in ec.asdict()}
        for key, value in _filled(before, wanted).items():
            if value != before[key]:
                ec[key] = value
    values_of = easyconfig.template_constant_dict
    easyconfig.template_constant_dict = lambda *given, **named: values_of(*given, **named) | real


def _filled(value, templates, *, names_a_file=False):
    """Return `value` with `templates` filled in, below each key that names a file or a module."""
    if isinstance(value, str) and names_a_file:
        return re.sub(r"%\((\w+)\)s", lambda found: templates.get(found[1], found[0]), value)
    if isinstance(value, dict):
        return {
            _filled(key, templates, names_a_file=names_a_file): _filled(
                one, templates, names_a_file=names_a_file or bool(_NAMES_A_FILE.search(str(key)))
            )
            for key, one in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(_filled(one, templates, names_a_file=names_a_file) for one in value)
    return value
