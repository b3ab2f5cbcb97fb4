// A program whose counts follow from its source. Its argument can be `exit`, `crash` or `loop`.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

class Item { public Item Next; }
class Oops : Exception { }

static class Known {
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;
    static readonly object gate = new object();
    static Item kept;
    static long sum;

    [MethodImpl(Keep)] static void Make() { kept = new Item { Next = kept }; }
    [MethodImpl(Keep)] static void Fill(int items) { for (int i = 0; i < items; i++) Make(); }
    [MethodImpl(Keep)] static void Dive(int depth) { if (depth == 0) Thread.Sleep(20); else Dive(depth - 1); }
    [MethodImpl(Keep)] static void Throw() { throw new Oops(); }
    [MethodImpl(Keep)] static void Fall(int depth) { if (depth == 0) Throw(); else Fall(depth - 1); }
    [MethodImpl(Keep)] static void Wait() { lock (gate) sum++; }
    [MethodImpl(Keep)] static void Spin() { for (int i = 0; i < 30000000; i++) sum += i; }
    [MethodImpl(Keep)] static void Quit() { Environment.Exit(0); }

    static Thread Start(string name, ThreadStart work) {
        var thread = new Thread(work) { Name = name };
        thread.Start();
        return thread;
    }

    static void Main(string[] args) {
        Fill(100);
        // One after another, so that they get the same id.
        foreach (int items in new[] { 10, 20, 30 }) {
            Start("fill-" + items, () => Fill(items)).Join();
            Thread.Sleep(10);
        }
        var done = new ManualResetEvent(false);
        ThreadPool.QueueUserWorkItem(_ => { Fill(1); Thread.CurrentThread.Name = "renamed"; Fill(2); done.Set(); });
        done.WaitOne();

        Dive(5);
        for (int i = 0; i < 7; i++) try { Fall(8); } catch (Oops) { }
        Spin();

        var pinned = GCHandle.Alloc(new byte[8], GCHandleType.Pinned);
        Thread waiter;
        lock (gate) {
            waiter = Start("waiter", Wait);
            while ((waiter.ThreadState & ThreadState.WaitSleepJoin) == 0) Thread.Sleep(1);
            Thread.Sleep(50);
        }
        waiter.Join();
        GC.Collect();
        pinned.Free();

        switch (args.Length > 0 ? args[0] : "") {
            case "exit": Start("quitter", Quit).Join(); break;
            case "crash": Throw(); break;
            case "loop": while (Console.ReadLine() != null) { Fill(5000); kept = null; GC.Collect(0); } break;
        }
    }
}
