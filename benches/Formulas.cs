// Four threads build, print and evaluate random formulas: many short calls, with allocations, a shared
// lock and exceptions. The argument is the number of formulas for each thread.
using System;
using System.Collections.Generic;
using System.Text;
using System.Threading;

abstract class Formula {
    public abstract long Value();
    public abstract void Print(StringBuilder text);
}

class Number : Formula {
    public int Digit;
    public override long Value() { return Digit; }
    public override void Print(StringBuilder text) { text.Append((char)('0' + Digit)); }
}

class Operation : Formula {
    public char Sign;
    public Formula Left, Right;

    public override long Value() {
        long left = Left.Value(), right = Right.Value();
        return Sign == '+' ? left + right : Sign == '*' ? left * right : left / right;
    }

    public override void Print(StringBuilder text) {
        Left.Print(text);
        Right.Print(text);
        text.Append(Sign);
    }
}

static class Formulas {
    static readonly Dictionary<long, string> examples = new Dictionary<long, string>();

    static Formula Make(Random random, int depth) {
        if (depth == 0 || random.Next(8) == 0) return new Number { Digit = 1 + random.Next(9) };
        char sign = random.Next(40) == 0 ? '/' : "+*"[random.Next(2)];
        return new Operation { Sign = sign, Left = Make(random, depth - 1), Right = Make(random, depth - 1) };
    }

    static void Work(Random random, int count) {
        while (count-- > 0) {
            Formula formula = Make(random, 6);
            var text = new StringBuilder();
            formula.Print(text);
            try {
                long value = 0;
                for (int i = 0; i < 10; i++) value += formula.Value();
                lock (examples) examples[value % 256] = text.ToString();
            } catch (DivideByZeroException) { }
        }
    }

    static void Main(string[] args) {
        var threads = new List<Thread>();
        for (int seed = 0; seed < 4; seed++) {
            var random = new Random(seed);
            threads.Add(new Thread(() => Work(random, int.Parse(args[0]))) { Name = "worker-" + seed });
        }
        threads.ForEach(thread => thread.Start());
        threads.ForEach(thread => thread.Join());
    }
}
