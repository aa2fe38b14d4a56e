import java.lang.management.ManagementFactory;

/** Prints the microseconds of processor time that one null check takes to fail. With -XX:TieredStopAtLevel=1
 * each is a SIGSEGV; the optimizing compiler would soon test for null instead. */
public class NullStorm {
    static final int FAULTS = 20000;

    static long nanoseconds() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    }

    static double storm() {
        long began = nanoseconds(), caught = 0;
        for (int i = 0; i < FAULTS; i++) {
            try {
                NullChecks.read(null);
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        return (nanoseconds() - began) / 1e3 / caught;
    }

    public static void main(String[] arguments) {
        storm();
        System.out.println(storm());
    }
}
