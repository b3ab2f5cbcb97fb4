public class Dump {
    static synchronized void hold() throws InterruptedException {
        Thread.sleep(60_000);
    }

    public static void main(String[] arguments) throws InterruptedException {
        Thread.currentThread().setName("holder \"one\"; x");
        hold();
    }
}
