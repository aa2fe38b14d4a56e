/* Each rule about why a job failed, and its near misses.
 * Links: tools/hangtrap/base tools/hangtrap/model tools/hangtrap/symbols tools/hangtrap/waits
 * tools/hangtrap/rules common -ldw -lelf -ljansson -lz -lstdc++ -ldl */
#include "test/unit/made_job.h"

#define DEVICE "'ledger':[{'kind':'device','address':'1000','length':4096,'call':'cuMemAlloc_v2'}]"
#define IN_MPI "'calls':[{'name':'MPI_Send','class':'mpi'}]"
#define LIBCUDA(version) "'libraries':[{'name':'libcuda','path':'/lib/libcuda.so.1','version':'" version "'}]"
#define ADAPTER(name) "'adapters':[{'name':'" name "','ports':[{'state':'ACTIVE'}]}]"

static void begin_with(const char *facts)
{
    begin_job(1);
    add_line(ht_sprintf("'type':'facts','id':'1',%s", facts ? facts : "'kernel':'6.1'"));
    event(0, "setup", "'facts':'1'");
}

static const char *after_fault(const char *signal, const char *members)
{
    begin_with(NULL);
    event(0, "fault", "'signal':'%s','code':2,'address':'1000','tid':100,%s", signal, members);
    return findings();
}

/* The process gives up at once. */
static const char *after_failure(const char *facts, const char *name, const char *class, const char *members)
{
    begin_with(facts);
    event(0, "failure", "'call':{'name':'%s','class':'%s','args':{'length':8192,'flags':1}},%s", name, class,
          members);
    event(0, "exit", "'code':1");
    return findings();
}

static const char *after_verbs(const char *facts, const char *error, const char *members)
{
    return after_failure(facts, "ibv_reg_mr", "register",
                         ht_sprintf("'api':'verbs','attempts':1,'error':'%s',%s", error, members));
}

static const char *after_cuda(const char *facts, const char *class, int code)
{
    return after_failure(facts, "cuCall", class, ht_sprintf("'api':'cuda','attempts':1,'code':%d", code));
}

static const char *after_stall(const char *facts, const char *class, const char *name, const char *arguments,
                               const char *thread)
{
    begin_with(facts);
    stall_in(0, class, name, arguments, thread, "");
    return findings();
}

#define FAULT "certain fault 0"
#define STALL "certain stall 0"

START_TEST(gpu_pointer_needs_device_memory_under_mpi)
{
    ck_assert_str_eq(after_fault("SIGSEGV", DEVICE "," IN_MPI), "certain gpu-pointer 0; " FAULT);
    ck_assert_str_eq(after_fault("SIGSEGV", DEVICE), FAULT);
    ck_assert_str_eq(after_fault("SIGSEGV", IN_MPI), FAULT);
}
END_TEST

START_TEST(stack_overflow_needs_an_address_at_the_limit)
{
    ck_assert_str_eq(after_fault("SIGSEGV", "'overflow':true"), "certain stack-overflow 0; " FAULT);
    ck_assert_str_eq(after_fault("SIGSEGV", "'main':true"), FAULT);
}
END_TEST

START_TEST(shm_full_is_certain_only_with_nothing_free)
{
#define TMPFS(free) "'mappings':[{'path':'/dev/shm/a','tmpfs':true,'free':" #free "}]"
    ck_assert_str_eq(after_fault("SIGBUS", TMPFS(0)), "certain shm-full 0; " FAULT);
    ck_assert_str_eq(after_fault("SIGBUS", TMPFS(8192)), "likely shm-full 0; " FAULT);
    ck_assert_str_eq(after_fault("SIGBUS", TMPFS(1000000)), FAULT);
}
END_TEST

START_TEST(a_registration_race_needs_a_rival)
{
    ck_assert_str_eq(after_verbs(NULL, "ENOMEM", "'in_flight':1"), "likely registration-race 0");
    ck_assert_str_eq(after_verbs(NULL, "ENOMEM", "'in_flight':0"), "");
}
END_TEST

START_TEST(memlock_needs_the_limit_to_be_passed)
{
    ck_assert_str_eq(after_verbs(NULL, "ENOMEM", "'pinned':4096,'memlock':8192"), "certain memlock 0");
    ck_assert_str_eq(after_verbs(NULL, "ENOMEM", "'pinned':0,'memlock':8192"), "");
}
END_TEST

START_TEST(map_count_needs_nearly_all_mappings)
{
    ck_assert_str_eq(after_verbs(NULL, "ENOMEM", "'map_count':990,'max_map_count':1000"),
                     "likely map-count 0");
    ck_assert_str_eq(after_verbs(NULL, "ENOMEM", "'map_count':900,'max_map_count':1000"), "");
}
END_TEST

START_TEST(bad_range_needs_a_mapping_that_forbids_the_access)
{
    ck_assert_str_eq(after_verbs(NULL, "EFAULT", "'mappings':[{'permissions':'r--p'}]"),
                     "certain bad-range 0");
    ck_assert_str_eq(after_verbs(NULL, "EFAULT", "'mappings':[{'permissions':'rw-p'}]"), "");
}
END_TEST

START_TEST(already_registered_needs_its_error)
{
    ck_assert_str_eq(after_cuda(NULL, "register", 712), "certain already-registered 0");
    ck_assert_str_eq(after_cuda(NULL, "register", 713), "");
}
END_TEST

START_TEST(no_peermem_needs_a_host_without_the_module)
{
    ck_assert_str_eq(after_verbs(NULL, "EFAULT", DEVICE), "likely no-peermem 0");
    ck_assert_str_eq(after_verbs("'peer_memory':'nvidia_peermem'", "EFAULT", DEVICE), "");
}
END_TEST

START_TEST(the_stub_is_known_by_its_error)
{
    ck_assert_str_eq(after_cuda(NULL, "context", 34), "certain stub-libcuda 0");
    ck_assert_str_eq(after_cuda(NULL, "context", 100), "");
}
END_TEST

START_TEST(driver_mismatch_needs_versions_that_differ)
{
    ck_assert_str_eq(after_cuda("'nvidia':'550.1'," LIBCUDA("580.2"), "context", 803),
                     "certain driver-mismatch 0");
    ck_assert_str_eq(after_cuda("'nvidia':'580.2'," LIBCUDA("580.2"), "context", 803), "");
}
END_TEST

START_TEST(exclusive_mode_needs_its_error_or_a_holder)
{
    ck_assert_str_eq(after_cuda(NULL, "context", 46), "possible exclusive-mode 0");
    ck_assert_str_eq(after_cuda(NULL, "context", 101), "");
}
END_TEST

START_TEST(kernel_stuck_needs_state_d_throughout)
{
    ck_assert_str_eq(after_stall(NULL, "register", "ibv_reg_mr", "", ",'states':'DDD'"),
                     "likely kernel-stuck 0; " STALL);
    ck_assert_str_eq(after_stall(NULL, "register", "ibv_reg_mr", "", ",'states':'DRD'"), STALL);
}
END_TEST

START_TEST(gpu_wait_needs_a_call_that_waits_for_the_gpu)
{
    ck_assert_str_eq(after_stall(NULL, "sync", "cuCtxSynchronize", "", ""), "likely gpu-wait 0; " STALL);
    ck_assert_str_eq(after_stall(NULL, "context", "cuInit", "", ""), STALL);
}
END_TEST

START_TEST(peer_access_needs_the_first_wait_after_it)
{
    ck_assert_str_eq(after_stall(NULL, "sync", "cuCtxSynchronize", "'after_peer_access':true", ""),
                     "likely peer-access 0; likely gpu-wait 0; " STALL);
    ck_assert_ptr_null(strstr(after_stall(NULL, "sync", "cuCtxSynchronize", "", ""), "peer-access"));
}
END_TEST

START_TEST(adapter_mismatch_needs_an_adapter_made_for_psm)
{
    ck_assert_str_eq(after_stall(ADAPTER("qib0"), "progress", "ibv_poll_cq", "", ""),
                     "likely adapter-mismatch 0; " STALL);
    ck_assert_str_eq(after_stall(ADAPTER("mlx5_0"), "progress", "ibv_poll_cq", "", ""), STALL);
}
END_TEST

/* Says whether the job, once its one rank has exited with a code, has a finding. */
static bool ends_with(int code, const char *finding)
{
    event(0, "exit", "'code':%d", code);
    return strstr(findings(), finding);
}

START_TEST(a_gpu_fault_is_certain_by_its_code)
{
    begin_job(1);
    event(0, "gpu_fault", "'code':700");
    ck_assert(ends_with(1, "certain gpu-fault 0"));
    begin_job(1);
    event(0, "gpu_fault", "'launches':[]");
    ck_assert(ends_with(1, "likely gpu-fault 0"));
    begin_job(1);
    event(0, "action", "'action':'abort'");
    event(0, "gpu_fault", "'code':700");
    ck_assert(!ends_with(124, "gpu-fault"));
}
END_TEST

START_TEST(an_mpi_error_is_fatal_or_followed_by_a_failure)
{
    for (int code = 0; code <= 1; code++) {
        begin_job(1);
        event(0, "mpi_error", "'code':6,'class':'MPI_ERR_RANK'," IN_MPI);
        ck_assert_int_eq(ends_with(code, "mpi-error"), code);
        begin_job(1);
        event(0, "mpi_abort", "'code':6,'fatal':%s," IN_MPI, code ? "true" : "false");
        ck_assert(ends_with(6, code ? "certain mpi-error 0" : FAULT));
    }
}
END_TEST

START_TEST(a_leak_needs_many_handles_and_a_failure)
{
    static const struct {
        const char *kind;
        int live, code;
        bool found;
    } cases[] = {{"communicator", 1000, 1, true},
                 {"communicator", 1000, 0, false},
                 {"communicator", 500, 1, false},
                 {"request", 4000, 1, false},
                 {"request", 8000, 1, true}};

    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        begin_job(1);
        event(0, "mpi_handles", "'kind':'%s','live':%d,'call':'MPI_Call','stack':'1'", cases[i].kind,
              cases[i].live);
        ck_assert_msg(ends_with(cases[i].code, "handle-leak 0") == cases[i].found, "case %zu", i);
    }
}
END_TEST

START_TEST(a_thread_level_matters_only_after_a_failure)
{
    for (int i = 0; i < 3; i++) {
        begin_job(1);
        event(0, "mpi_threads", "'level':1,'at_once':%s", i == 1 ? "false" : "true");
        event(0, "exit", "'code':%d", i < 2);
        EXPECT(i == 0 ? "likely thread-level 0" : i == 1 ? "possible thread-level 0" : "");
    }
}
END_TEST

START_TEST(a_wrong_launcher_makes_worlds_of_one)
{
    static const struct {
        const char *launcher;
        int size;
        const char *expected;
    } cases[] = {{"slurm", 1, "likely wrong-launcher 0-1"}, {"slurm", 2, ""}, {"torchrun", 1, ""}};

    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        begin_job(0);
        for (int rank = 0; rank < 2; rank++) {
            event(rank, "start", "'size':2,'program':'app','launcher':'%s'", cases[i].launcher);
            event(rank, "mpi_init", "'size':%d", cases[i].size);
            event(rank, "mpi_finalize", "'sends':[]");
            event(rank, "exit", "'code':0");
        }
        EXPECT(cases[i].expected);
    }
}
END_TEST

START_TEST(idle_needs_a_sleep_longer_than_usual)
{
    for (int usual = 0; usual <= 1; usual++) {
        begin_job(1);
        event(0, "snapshot",
              "'round':'r','reason':'dump','interval':0.1,'quiet':60,'idle':60,'longest_idle':%d,"
              "'threads':[{'tid':100,'main':true,'states':'SSS'}]",
              50 * usual);
        EXPECT(usual ? "" : "possible idle 0");
    }
}
END_TEST

UNIT_MAIN(a_gpu_fault_is_certain_by_its_code, an_mpi_error_is_fatal_or_followed_by_a_failure,
          a_leak_needs_many_handles_and_a_failure, a_thread_level_matters_only_after_a_failure,
          a_wrong_launcher_makes_worlds_of_one, idle_needs_a_sleep_longer_than_usual,
          gpu_pointer_needs_device_memory_under_mpi, stack_overflow_needs_an_address_at_the_limit,
          shm_full_is_certain_only_with_nothing_free, a_registration_race_needs_a_rival,
          memlock_needs_the_limit_to_be_passed, map_count_needs_nearly_all_mappings,
          bad_range_needs_a_mapping_that_forbids_the_access, already_registered_needs_its_error,
          no_peermem_needs_a_host_without_the_module, the_stub_is_known_by_its_error,
          driver_mismatch_needs_versions_that_differ, exclusive_mode_needs_its_error_or_a_holder,
          kernel_stuck_needs_state_d_throughout, gpu_wait_needs_a_call_that_waits_for_the_gpu,
          peer_access_needs_the_first_wait_after_it, adapter_mismatch_needs_an_adapter_made_for_psm)
