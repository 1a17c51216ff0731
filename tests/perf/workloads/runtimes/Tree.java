// SPDX-License-Identifier: GPL-2.0
// See test_runtimes.py for the call tree that each program here has.
public class Tree {
    static long leaf(long x) {
        for (int i = 0; i < 20; i++)
            x = x * 6364136223846793005L + (x >>> 17);
        return x;
    }

    static long left_inner(long x) { return leaf(x) + 1; }
    static long left_outer(long x) { return left_inner(x) + 2; }
    static long right_outer(long x) { return leaf(x) + 3; }

    static long trunk(long x) {
        for (int i = 0; i < 1000; i++)
            x = right_outer(left_outer(x));
        return x;
    }

    public static void main(String[] arguments) {
        long x = 1;
        for (long end = System.nanoTime() + 2_500_000_000L; System.nanoTime() < end;)
            x = trunk(x);
        System.out.println(x);
    }
}
