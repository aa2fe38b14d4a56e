#include "tools/hangtrap/symbols/user_code.h"

#include "tools/hangtrap/base/strings.h"

#include <fnmatch.h>
#include <string.h>

#define MATCHES(text, patterns) matches_any(text, patterns, HT_COUNT(patterns))

/* Neither these nor the common libraries are the user's, wherever they are installed. */
static const char *const runtime_modules[] = {
    "ld-*",        "linux-vdso*", "libc[.-]*",  "libm[.-]*",  "libdl[.-]*",   "librt[.-]*",
    "libpthread*", "libstdc++*",  "libc++*",    "libgcc_s*",  "libgfortran*", "libgomp*",
    "libomp*",     "libiomp*",    "libasan*",   "libffi*",    "libhangtrap*", "libmpi[._]*",
    "libmpich*",   "libmpifort*", "libmpicxx*", "libopen-*",  "mca_*",        "libmca_*",
    "libpmi*",     "libevent*",   "libhwloc*",  "libfabric*", "libpsm*",      "libuc[mpstc][._]*",
    "libibverbs*", "librdmacm*",  "libmlx*",    "*-rdmav*",   "libcuda.*",    "libcudart.*",
    "libcublas*",  "libcudnn*",   "libnccl*",   "libnvidia*", "python[0-9]*", "libpython*",
    "_ctypes.*",   "MPI.*.so",    "libjvm*",    "java",       "libjli*",      "libjava.*",
    "libpypy*",    "libtsan*",    "libubsan*",  "liblsan*",   "libquadmath*", "libifcore*",
    "libflang*",   "libnvf.*",    "libnvomp*",  "libunwind*", "libnuma*",     "libnss_*",
    "libmpi++*",   "libmpigf*",   "libhcoll*",  "libgdrapi*", "libxpmem*",    "libcxi.*",
    "libefa.*",    "libprrte*",
};
static const char *const common_libraries[] = {
    "libhdf5*",      "libnetcdf*", "libpnetcdf*", "libblas.*", "libopenblas*", "liblapack*",
    "libscalapack*", "libmkl_*",   "libfftw*",    "libcufft*", "libcusolver*", "libcusparse*",
    "libcurand*",    "libtbb*",    "libboost_*",  "libz.*",    "libssl.*",     "libcrypto.*",
    "libcurl*",      "libzmq*",    "libstarpu*",  "libtorch*", "libc10*",
};
static const char *const python_packages[] = {"*/site-packages/*", "*/dist-packages/*", "*/lib-dynload/*"};
static const char *const package_paths[] = {"/lib/*",    "/lib64/*",   "/bin/*",     "/sbin/*",
                                            "/usr/lib*", "/usr/bin/*", "/usr/sbin/*"};
static const char *const library_headers[] = {
    "/usr/include/*",  "/usr/lib*",           "*/include/c++/*",  "*/include/cuda_runtime*",
    "*/include/crt/*", "*/include/*thrust/*", "*/include/*cub/*", "*.cudafe1.stub.c"};

/* Only a function with no source line is judged by its name: the user's own may be called cudaSolve. */
static const char *const library_functions[] = {
    "cuda[A-Z]*",      "__cuda*",    "cudart::*",   "libcudart_static_*",
    "__device_stub_*", "nccl[A-Z]*", "MPI_*",       "PMPI_*",
    "MPI::*",          "std::*",     "void std::*", "__gnu_cxx::*",
    "_gfortran_*",     "__libc_*",   "__kmp*",      "GOMP_*",
    "__interceptor_*", "H5[A-Z]*"};

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; text && i < count; i++)
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

bool ht_is_packaged(const char *path)
{
    return MATCHES(path, package_paths);
}

bool ht_is_runtime_module(const char *path)
{
    return path && MATCHES(ht_base_name(path), runtime_modules);
}

bool ht_runs_packaged_program(const struct ht_job *job)
{
    const struct ht_values *modules = ht_definitions_of(job, "module");

    for (size_t i = 0; i < modules->count; i++) {
        const char *path = ht_string(modules->items[i], "path");
        if (ht_is_packaged(path) && !strstr(ht_base_name(path), ".so") && !ht_is_runtime_module(path))
            return true;
    }
    return false;
}

bool ht_is_user_module(const char *path, bool packaged_program)
{
    return (packaged_program || !ht_is_packaged(path)) && !ht_is_runtime_module(path) &&
           !MATCHES(ht_base_name(path), common_libraries) && !MATCHES(path, python_packages);
}

bool ht_is_linked_in(const struct ht_frame *frame)
{
    if (frame->function && strcmp(frame->function, "_start") == 0)
        return true;
    return frame->file ? MATCHES(frame->file, library_headers) : MATCHES(frame->function, library_functions);
}
