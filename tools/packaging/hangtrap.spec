# `make rpm` builds this from the tarball of `make dist`.

# The library is preloaded by its path. Nothing links to it, so it provides nothing.
%global __provides_exclude ^(lib)?hangtrap.*$

Name:           hangtrap
Version:        0.1.0
Release:        1%{?dist}
Summary:        Says why an MPI or CUDA job hangs or crashes
License:        BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc gcc-c++ make elfutils-devel jansson-devel libunwind-devel zlib-devel
Recommends:     libunwind

%description
A preloaded library catches MPI, UCX, verbs and CUDA calls that stall or
fault, and serializes memory registration. A command then names the rank,
the source line and the cause.

%global directories prefix=%{_prefix} bindir=%{_bindir} libdir=%{_libdir} mandir=%{_mandir}

%prep
%setup -q

%build
%make_build %{directories} CFLAGS="%{optflags}" LDFLAGS="%{?build_ldflags}"

%install
%make_install %{directories}

%files
%license %{_datadir}/doc/%{name}/COPYING
%doc %{_datadir}/doc/%{name}/README
%dir %{_datadir}/doc/%{name}
%{_bindir}/hangtrap
%{_libdir}/libhangtrap.so
%{_libdir}/hangtrap-selftest.so
%{_mandir}/man?/hangtrap*
%{_datadir}/bash-completion/completions/hangtrap
%{_datadir}/%{name}
