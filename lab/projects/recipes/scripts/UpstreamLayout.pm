# Makes Debian's Perl install modules in the folders that upstream's does, which easyconfigs name.
package UpstreamLayout;
use strict;
use Config;

my $site = "$Config{siteprefix}/lib/perl5/site_perl/$Config{version}";
my $arch = $Config{archname} =~ s/-gnu\w*-/-/r;
my %layout = (lib => $site, arch => "$site/$arch");
my $settings = tied %Config;
for my $kind (keys %layout) {
    $settings->{$_} = $layout{$kind} for "site$kind", "site${kind}exp", "installsite$kind";
}
1;
