project('ask', 'c')
message(build_machine.cpu_family(), host_machine.cpu(), meson.is_cross_build(), get_option('libdir'))
