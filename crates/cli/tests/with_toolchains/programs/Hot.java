public class Hot {
    static long leaf(long state) {
        for (int i = 0; i < 100000; i++) state = (state ^ state >>> 7) * 6364136223846793005L;
        return state;
    }

    public static void main(String[] arguments) {
        long state = 7;
        for (int i = 0; i < 2000; i++) state = leaf(state);
        System.err.println(state);
        System.out.println(ProcessHandle.current().pid());
    }
}
