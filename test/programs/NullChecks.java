/** The JVM lets compiled code fault on null, and turns the SIGSEGV into an exception. */
public class NullChecks {
    int value = 1;

    static int read(NullChecks object) {
        return object.value;
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) {
        NullChecks object = new NullChecks();
        long caught = 0, overflows = 0;
        for (int i = 1; i <= 3000000; i++) {
            try {
                read(i % 100000 == 0 ? null : object);
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        for (int i = 0; i < 200; i++) {
            try {
                descend(0);
            } catch (StackOverflowError expected) {
                overflows++;
            }
        }
        System.gc();
        System.out.println(caught + " " + overflows);
    }
}
