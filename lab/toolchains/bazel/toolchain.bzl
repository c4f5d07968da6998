"""The image's GCC as a Bazel toolchain."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", "feature", "flag_group", "flag_set", "tool_path", "with_feature_set")

_CXX = ["c++-compile", "linkstamp-compile"]
_COMPILE = _CXX + ["c-compile", "assemble", "preprocess-assemble"]
_LINK = ["c++-link-executable", "c++-link-dynamic-library", "c++-link-nodeps-dynamic-library"]

def _flags(actions, flags, mode = None):
    return flag_set(
        actions = actions,
        flag_groups = [flag_group(flags = flags)],
        with_features = [with_feature_set(features = [mode])] if mode else [],
    )

def _configure(ctx):
    prefix = "/usr/bin/" + ctx.attr.triplet + "-"
    return cc_common.create_cc_toolchain_config_info(
        ctx = ctx,
        toolchain_identifier = ctx.attr.name,
        host_system_name = "local",
        target_system_name = ctx.attr.triplet,
        target_cpu = ctx.attr.cpu,
        target_libc = "glibc",
        compiler = "gcc",
        abi_version = "gcc",
        abi_libc_version = "glibc",
        tool_paths = [
            tool_path(name = tool, path = prefix + tool)
            for tool in ["gcc", "cpp", "ar", "ld", "nm", "objcopy", "objdump", "strip", "gcov", "dwp"]
        ],
        # Only the image's headers may go undeclared: the disk cache would miss a change to any other.
        cxx_builtin_include_directories = ["/usr"],
        features = [
            feature(name = "opt"),
            feature(name = "dbg"),
            feature(name = "supports_pic", enabled = True),
            feature(name = "default_compile_flags", enabled = True, flag_sets = [
                _flags(_COMPILE, ["-fno-canonical-system-headers"]),
                _flags(_COMPILE, ["-O2", "-DNDEBUG"], mode = "opt"),
                _flags(_COMPILE, ["-g"], mode = "dbg"),
            ]),
            feature(name = "default_link_flags", enabled = True, flag_sets = [_flags(_LINK, ["-lstdc++", "-lm"])]),
        ],
    )

_config = rule(
    implementation = _configure,
    attrs = {"triplet": attr.string(), "cpu": attr.string()},
    provides = [CcToolchainConfigInfo],
)

def toolchain_for(role, triplet, cpu, constraint):
    """Declares ROLE_platform, ROLE_toolchain and ROLE_suite."""
    public = ["//visibility:public"]
    constraints = ["@platforms//os:linux", "@platforms//cpu:" + constraint]
    nothing = role + "_no_files"
    native.filegroup(name = nothing)
    _config(name = role + "_config", triplet = triplet, cpu = cpu)
    native.cc_toolchain(
        name = role + "_gcc",
        toolchain_config = role + "_config",
        **{kind + "_files": nothing for kind in ["all", "compiler", "dwp", "linker", "objcopy", "strip"]}
    )
    native.cc_toolchain_suite(name = role + "_suite", toolchains = {cpu: role + "_gcc"}, visibility = public)
    native.platform(name = role + "_platform", constraint_values = constraints, visibility = public)
    native.toolchain(
        name = role + "_toolchain",
        toolchain = role + "_gcc",
        toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
        target_compatible_with = constraints,
    )
