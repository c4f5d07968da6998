# Prints as JSON what a debian/control asks for on each architecture. Usage: debian_needs.pl CONTROL ARCH...
use strict;
use warnings;
use Dpkg::Arch qw(debarch_is_concerned);
use Dpkg::Control::Info;
use Dpkg::Deps;
use JSON::PP;

my $control = Dpkg::Control::Info->new(shift);
my $source = $control->get_source() or die "debian/control is empty\n";
my @listed = map { [split ' ', $_->{Architecture} // ''] } $control->get_packages();
my %needs;
for my $arch (@ARGV) {
    # As on Debian's builders, packages for `all` are left out, unless there are no others.
    my $build = (grep { "@$_" ne 'all' } @listed) ? 'any' : 'all';
    $build = '' if $build eq 'any' && !grep { "@$_" ne 'all' && debarch_is_concerned($arch, @$_) } @listed;
    $build = 'binary' if $build eq 'any' && $ENV{LAB_DEBIAN_ALL};
    my @fields = $build ? 'Build-Depends' : ();
    push @fields, 'Build-Depends-Arch' if $build =~ /any|binary/;
    push @fields, 'Build-Depends-Indep' if $build =~ /all|binary/;
    my $depends = deps_parse(
        deps_concat(map { $source->{$_} } @fields),
        host_arch => $arch, reduce_restrictions => 1, build_dep => 1, build_profiles => [],
    ) // die "Build-Depends can't be parsed\n";
    $needs{$arch} = {
        build => $build,
        depends => [map { [map { $_->{package} } $_->get_deps()] } $depends->get_deps()],
        needs_root => $source->{'Rules-Requires-Root'} // '',
    };
}
print JSON::PP->new->canonical->encode(\%needs);
