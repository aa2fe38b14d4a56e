/* Each rule about who is at fault, and its near misses.
 * Links: tools/hangtrap/base tools/hangtrap/model tools/hangtrap/symbols tools/hangtrap/waits
 * tools/hangtrap/rules common -ldw -lelf -ljansson -lz -lstdc++ -ldl */
#include "common/tags.h"
#include "test/unit/made_job.h"

static void begin_mpi_job(int size)
{
    begin_job(size);
    for (int rank = 0; rank < size; rank++)
        event(rank, "mpi_init", "'size':%d,'counts':true", size);
}

static const char *counts(const char *collectives, const char *traffic)
{
    return ht_sprintf(",'collectives':{'1':'%s'},'traffic':{'1':'%s'}", collectives, traffic);
}

static void wait_in(int rank, const char *name, const char *arguments, const char *traffic)
{
    stall_in(rank, "mpi", name, arguments, "", counts("0", traffic));
}

static void receive(int rank, int from, int tag, const char *traffic)
{
    wait_in(rank, "MPI_Recv", ht_sprintf("'comm':'1','from':%d,'tag':%d", from, tag), traffic);
}

static void send_by(const char *name, int rank, int to, int bytes, const char *traffic)
{
    wait_in(rank, name, ht_sprintf("'comm':'1','to':%d,'tag':7,'bytes':%d", to, bytes), traffic);
}

static void collective(int rank, const char *name)
{
    stall_in(rank, "mpi", ht_sprintf("MPI_%s", name), "'comm':'1','number':1", "",
             counts(ht_sprintf("1 %s", name), ""));
}

static void compute(int rank, const char *process)
{
    snapshot(rank, ",'states':'RRR','calls':[],'outside':60", process);
}

static void finalize(int rank, const char *process)
{
    event(rank, "mpi_finalize", "'sends':[]");
    stall_in(rank, "mpi", "MPI_Finalize", "", "", process);
}

#define IRECV(from, tag) "{'name':'MPI_Irecv','comm':'1','from':" #from ",'tag':" #tag "}"
#define SENT(bytes) "{'name':'MPI_Send','class':'mpi','args':{'comm':'1','to':0,'tag':7,'bytes':" bytes "}}"
#define DEADLOCK "certain deadlock 0-1"
#define STALL "certain stall 0-1"

/* Rank 0 waits for tag 7 from rank 1, which waits for something that rank 0 has not sent. */
START_TEST(a_receive_blocks_only_if_its_message_was_never_sent)
{
    static const struct {
        int from, tag;
        const char *own, *peers, *expected;
    } cases[] = {
        {1, 7, "", "", DEADLOCK},
        {1, 7, "", "0:7:1:0", STALL},
        {1, 7, "1:7:0:5", "0:7:5:0", DEADLOCK},
        {1, 7, "1:7:0:5", "0:7:6:0", STALL},
        {1, 7, "1:7:0:4294967294", "0:7:4294967294:0", DEADLOCK},
        {1, 7, "1:7:0:4294967294", "0:7:1:0", STALL},
        {1, 7, "", "0:8:1:0", DEADLOCK},
        {1, 7, "", "0:23:1:0", DEADLOCK}, /* another tag of the same bucket */
        {1, 7, "1:7", "0:7:1:0", STALL},  /* a receive was cancelled */
        {1, 7, "-1:7:0:1", "0:7:1:0", DEADLOCK},
        {1, 7, "-1:7:0:1", "0:7:2:0", STALL},
        {1, -1, "1:7:0:2", "0:7:2:0", DEADLOCK},
        {1, -1, "1:7:0:2:1", "0:8:1:0 0:7:1:0", STALL}, /* an MPI_Irecv is still pending */
        {-1, 7, "-1:7:0:3", "0:7:3:0", "likely deadlock 0-1"},
        {-1, 7, "-1:7:0:3", "0:7:4:0", STALL},
        {1, 7, "", "0:x", STALL},
    };

    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        begin_mpi_job(2);
        receive(0, cases[i].from, cases[i].tag, cases[i].own);
        receive(1, 0, 2, cases[i].peers);
        const char *found = findings();
        ck_assert_msg(strcmp(found, cases[i].expected) == 0, "case %zu gives %s", i, found);
    }
}
END_TEST

START_TEST(tags_of_one_bucket_are_told_apart)
{
    uint32_t both = ht_tag_hash(0) + ht_tag_hash(16);

    for (int sent = 32; sent <= 48; sent += 16) {
        /* Tags 0 and 16 are received; tag 48 is posted ahead if tag 32 is the one that was sent. */
        bool ahead = sent == 32;
        begin_mpi_job(2);
        receive(0, 1, 32, ht_sprintf("1:0:0:3:%d:0:%u", ahead, both + ht_tag_hash(48)));
        receive(1, 0, 2, ht_sprintf("0:0:3:0:0:%u:0", both + ht_tag_hash(sent)));
        EXPECT(ahead ? STALL : DEADLOCK);
    }
}
END_TEST

START_TEST(of_two_like_requests_the_first_gets_the_message)
{
    for (int later = 0; later <= 1; later++) {
        begin_mpi_job(2);
        wait_in(0, "MPI_Wait",
                ht_sprintf("'requests':[{'name':'MPI_Irecv','comm':'1','from':1,'tag':7,'later':%d}]", later),
                "1:7:0:2:2");
        receive(1, 0, 2, "0:7:1:0");
        EXPECT(later ? STALL : DEADLOCK);
    }
}
END_TEST

START_TEST(a_send_blocks_only_if_it_needs_a_receive_that_was_never_posted)
{
    static const struct {
        const char *name;
        int bytes;
        const char *peers, *expected;
    } cases[] = {
        {"MPI_Ssend", 4, "", DEADLOCK},
        {"MPI_Send", 1 << 20, "", DEADLOCK},
        {"MPI_Send", 4, "", "likely deadlock 0-1"},
        {"MPI_Bsend", 1 << 20, "", STALL},
        {"MPI_Ssend", 4, "0:7:0:1:1", STALL},
        {"MPI_Ssend", 4, "-1:-1:0:1:1", STALL},
    };

    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        begin_mpi_job(2);
        send_by(cases[i].name, 0, 1, cases[i].bytes, "");
        receive(1, 0, 2, cases[i].peers);
        const char *found = findings();
        ck_assert_msg(strcmp(found, cases[i].expected) == 0, "case %zu gives %s", i, found);
    }
}
END_TEST

START_TEST(a_cycle_without_counts_is_only_likely_in_an_old_log_and_unknown_in_a_new_one)
{
    static const char *const lacks[] = {"", ",'traffic':{},'traffic_cut':true"};

    begin_job(2);
    stall_in(0, "mpi", "MPI_Recv", "'comm':'1','from':1,'tag':7", "", "");
    stall_in(1, "mpi", "MPI_Recv", "'comm':'1','from':0,'tag':7", "", "");
    EXPECT("likely deadlock 0-1");
    for (size_t i = 0; i < HT_COUNT(lacks); i++) {
        begin_mpi_job(2);
        receive(0, 1, 7, "");
        stall_in(1, "mpi", "MPI_Recv", "'comm':'1','from':0,'tag':7", "", lacks[i]);
        EXPECT(STALL);
        ck_assert(noted("form a cycle"));
    }
}
END_TEST

START_TEST(early_finalize_needs_a_message_or_collective_that_was_left_out)
{
    for (int sent = 0; sent <= 1; sent++) {
        begin_mpi_job(2);
        receive(0, 1, 7, "");
        finalize(1, counts("0", sent ? "0:7:1:0" : ""));
        EXPECT(sent ? STALL : "certain early-finalize 1");

        begin_mpi_job(2);
        collective(0, "Allreduce");
        finalize(1, counts(sent ? "1 Allreduce" : "0", ""));
        EXPECT(sent ? STALL : "certain early-finalize 1");
    }
    begin_mpi_job(2);
    collective(0, "Allreduce");
    finalize(1, "");
    EXPECT(STALL);
}
END_TEST

START_TEST(collectives_mismatch_only_under_one_number)
{
    for (int odd = 0; odd <= 1; odd++) {
        begin_mpi_job(3);
        collective(0, "Barrier");
        collective(1, odd ? "Allreduce" : "Barrier");
        collective(2, "Barrier");
        EXPECT(odd ? "certain collective-mismatch 1" : "certain stall 0-2");
    }
}
END_TEST

START_TEST(a_mismatch_comes_before_an_error_in_that_collective_unless_an_argument_was_bad)
{
    enum { BAD_ROOT = 8, OTHER = 16 };

    for (int bad = 0; bad <= 1; bad++) {
        begin_mpi_job(3);
        event(0, "mpi_error",
              "'class':%d,'calls':[{'name':'MPI_Bcast','class':'mpi','args':{'comm':'1','number':1}}]",
              bad ? BAD_ROOT : OTHER);
        collective(0, "Bcast");
        collective(1, "Allreduce");
        collective(2, "Bcast");
        EXPECT(bad ? "likely mpi-error 0; certain collective-mismatch 1"
                   : "certain collective-mismatch 1; likely mpi-error 0");
    }
}
END_TEST

/* Intel MPI lets a barrier complete against an all-reduce, so that the odd rank is left one collective ahead.
 */
START_TEST(a_mismatch_comes_before_the_finalize_of_ranks_that_it_let_through)
{
    begin_mpi_job(3);
    finalize(0, counts("1 Allreduce", ""));
    stall_in(1, "mpi", "MPI_Allreduce", "'comm':'1','number':2", "", counts("2 Allreduce Barrier", ""));
    finalize(2, counts("1 Allreduce", ""));
    EXPECT("certain collective-mismatch 1; certain early-finalize 0,2");

    begin_mpi_job(3);
    for (int rank = 0; rank <= 2; rank += 2)
        stall_in(rank, "mpi", "MPI_Allreduce", "'comm':'1','number':2", "",
                 counts("2 Allreduce Allreduce", ""));
    finalize(1, counts("1 Barrier", ""));
    EXPECT("certain early-finalize 1; certain collective-mismatch 1");
}
END_TEST

START_TEST(a_stalled_receive_is_too_short_only_if_no_send_fits_it)
{
    for (int fits = 0; fits <= 1; fits++) {
        begin_mpi_job(2);
        wait_in(0, "MPI_Wait", "'requests':[{'name':'MPI_Irecv','comm':'1','from':1,'tag':7,'bytes':8}]",
                "1:7:0:1:1");
        stall_in(1, "mpi", "MPI_Barrier", "'comm':'1','number':1",
                 ht_sprintf(",'recent':[" SENT("16") "," SENT("%d") "]", fits ? 8 : 16),
                 counts("1 Barrier", "0:7:2:0"));
        EXPECT(fits ? STALL : "likely mpi-error 0");
    }
}
END_TEST

START_TEST(a_straggler_is_the_rank_whose_message_is_missing)
{
    begin_mpi_job(3);
    wait_in(0, "MPI_Waitall", "'requests':[" IRECV(1, 7) "," IRECV(2, 7) "]", "1:7:0:1:1 2:7:0:1:1");
    compute(1, counts("0", "0:7:1:0"));
    compute(2, counts("0", ""));
    EXPECT("likely straggler 2");

    begin_mpi_job(3);
    wait_in(0, "MPI_Waitall", "'requests':[" IRECV(1, 7) "],'unknown':1", "1:7:0:1:1 2:7:0:1:1");
    compute(1, counts("0", "0:7:1:0"));
    compute(2, counts("0", ""));
    EXPECT("certain stall 0");
    ck_assert(noted("more than hangtrap could list"));
}
END_TEST

START_TEST(a_rank_with_untimed_threads_is_neither_outside_nor_stuck)
{
    const char *untimed = ht_sprintf("%s,'untimed_threads':1", counts("0", ""));

    begin_mpi_job(2);
    receive(0, 1, 7, "");
    compute(1, untimed);
    EXPECT("certain stall 0");
    ck_assert(noted("could not time all the threads"));

    begin_mpi_job(2);
    receive(0, 1, 7, "");
    stall_in(1, "mpi", "MPI_Recv", "'comm':'1','from':0,'tag':7", "", untimed);
    EXPECT(STALL);

    begin_job(2);
    event(1, "note", "'topic':'slots','text':'too many threads'");
    stall_in(0, "mpi", "MPI_Recv", "'comm':'1','from':1,'tag':7", "", "");
    compute(1, "");
    EXPECT("certain stall 0");
}
END_TEST

/* A wildcard has several candidates, so nothing but the proof makes its cycle certain. */
START_TEST(a_proof_needs_every_thread_in_a_blocking_call)
{
    static const struct {
        const char *name, *others;
        int listed;
        const char *expected;
    } cases[] = {
        {"MPI_Recv", "", 1, DEADLOCK},
        {"MPI_Probe", "", 1, DEADLOCK},
        {"MPI_Iprobe", "", 1, "likely deadlock 0-1"},
        {"MPI_Recv", "", 2, STALL}, /* the thread that is missing may be at work */
        {"MPI_Recv", "},{'tid':7,'states':'SSS'", 2, "likely deadlock 0-1"},
    };

    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        begin_mpi_job(2);
        stall_in(0, "mpi", cases[i].name, "'comm':'1','from':-1,'tag':7", cases[i].others,
                 ht_sprintf("%s,'listed':%d", counts("0", ""), cases[i].listed));
        stall_in(1, "mpi", "MPI_Recv", "'comm':'1','from':0,'tag':7", "",
                 ht_sprintf("%s,'listed':1", counts("0", "")));
        EXPECT(cases[i].expected);
    }
}
END_TEST

START_TEST(a_rank_is_dead_unless_the_job_was_ending)
{
    for (int ending = 0; ending <= 1; ending++) {
        begin_job(2);
        event(0, "neighbour", "'process':{'pid':101,'rank':1,'status':'dead'},'ending':%s",
              ending ? "true" : "false");
        ck_assert_int_eq(strcmp(findings(), "certain dead-rank 1") != 0, ending);
    }
}
END_TEST

START_TEST(a_rank_that_does_not_answer_is_stopped_missing_or_not_needed)
{
    static const char *const cases[][2] = {{"stopped", "certain stopped-rank 1"},
                                           {"silent", "likely missing-ranks 1"},
                                           {"running", "certain stall 0"}};

    for (size_t i = 0; i < HT_COUNT(cases); i++) {
        begin_mpi_job(2);
        receive(0, 1, 7, "");
        event(0, "neighbour", "'round':'r','process':{'pid':101,'rank':1,'status':'%s'}", cases[i][0]);
        EXPECT(cases[i][1]);
    }
}
END_TEST

START_TEST(a_rank_cut_off_by_a_signal_is_named_only_after_a_long_wait)
{
    for (int seconds = 2; seconds < 100; seconds += 88) {
        begin_mpi_job(2);
        event(0, "signal", "'signal':'SIGTERM','round':'s'");
        event(0, "snapshot",
              "'round':'s','reason':'signal','threads':[{'tid':100,'main':true,'calls':[{'name':'MPI_Recv',"
              "'class':'mpi','seconds':%d,'args':{'comm':'1','from':1,'tag':0}}]}]",
              seconds);
        EXPECT(seconds > 60 ? "possible missing-ranks 1" : "");
    }
}
END_TEST

START_TEST(a_stall_in_mpi_init_ends_with_it_even_if_no_recovery_is_logged)
{
    begin_job(1);
    stall_in(0, "mpi", "MPI_Init", "", "", "");
    event(0, "mpi_init", "'size':1");
    ck_assert_str_eq(findings(), "certain stall 0");
    ck_assert(ht_is_recovered(made.diagnosis.findings.items[0]));
}
END_TEST

START_TEST(a_listener_is_no_stall)
{
    begin_job(1);
    stall_in(0, "mpi", "MPI_Win_fence", "", "", "");
    EXPECT("certain stall 0");

    begin_job(1);
    event(0, "stall", "'tid':7,'call':'MPI_Recv','seconds':60,'listener':true");
    EXPECT("");
    ck_assert(noted("as a listener does"));
}
END_TEST

START_TEST(a_fault_counts_unless_the_job_was_ending)
{
    for (int ending = 0; ending <= 1; ending++) {
        begin_job(2);
        if (ending)
            event(0, "signal", "'signal':'SIGTERM','round':'s'");
        event(1, "fault", "'signal':'SIGSEGV','code':1,'address':'8','tid':101");
        EXPECT(ending ? "" : "certain fault 1");
        ck_assert_int_eq(noted("already ending"), ending);
    }
}
END_TEST

START_TEST(notes_tell_of_exit_codes_queues_dropped_records_and_differences)
{
    static const char *const notes[] = {"exited with status 3", "slowed the job", "dropped 2",
                                        "Ranks differ"};

    for (int odd = 0; odd <= 1; odd++) {
        begin_job(2);
        add_line("'type':'facts','id':'1','kernel':'6.1'");
        add_line("'type':'facts','id':'2','kernel':'6.2'");
        event(0, "setup", "'facts':'1'");
        event(1, "setup", "'facts':'%d'", 1 + odd);
        event(0, "exit", "'code':0");
        event(1, "exit", "'code':%d,'dropped':%d,'gates':{'register':{'taken':9,'waits':1,'waited':%s}}",
              3 * odd, 2 * odd, odd ? "50" : "0.1");
        findings();
        for (size_t i = 0; i < HT_COUNT(notes); i++)
            ck_assert_msg(noted(notes[i]) == odd, "%s", notes[i]);
    }
}
END_TEST

UNIT_MAIN(a_proof_needs_every_thread_in_a_blocking_call, a_receive_blocks_only_if_its_message_was_never_sent,
          tags_of_one_bucket_are_told_apart, of_two_like_requests_the_first_gets_the_message,
          a_send_blocks_only_if_it_needs_a_receive_that_was_never_posted,
          a_cycle_without_counts_is_only_likely_in_an_old_log_and_unknown_in_a_new_one,
          early_finalize_needs_a_message_or_collective_that_was_left_out,
          collectives_mismatch_only_under_one_number,
          a_mismatch_comes_before_an_error_in_that_collective_unless_an_argument_was_bad,
          a_mismatch_comes_before_the_finalize_of_ranks_that_it_let_through,
          a_stalled_receive_is_too_short_only_if_no_send_fits_it,
          a_straggler_is_the_rank_whose_message_is_missing,
          a_rank_with_untimed_threads_is_neither_outside_nor_stuck, a_rank_is_dead_unless_the_job_was_ending,
          a_rank_that_does_not_answer_is_stopped_missing_or_not_needed,
          a_rank_cut_off_by_a_signal_is_named_only_after_a_long_wait, a_listener_is_no_stall,
          a_stall_in_mpi_init_ends_with_it_even_if_no_recovery_is_logged,
          a_fault_counts_unless_the_job_was_ending,
          notes_tell_of_exit_codes_queues_dropped_records_and_differences)
