// SPDX-License-Identifier: GPL-2.0
// The call tree, and work for .NET's precompiled libraries. Each method uses its callee's result,
// so that no call is a tail call.
using System;
using System.Collections.Generic;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Text;
using System.Text.RegularExpressions;

class Library {
    const MethodImplOptions Keep = MethodImplOptions.NoInlining;

    [MethodImpl(Keep)] static long leaf(long x) {
        for (int i = 0; i < 20; i++)
            x = x * 6364136223846793005L + (x >> 17);
        return x;
    }

    [MethodImpl(Keep)] static long left_inner(long x) => leaf(x) + 1;
    [MethodImpl(Keep)] static long left_outer(long x) => left_inner(x) + 2;
    [MethodImpl(Keep)] static long right_outer(long x) => leaf(x) + 3;

    [MethodImpl(Keep)] static long trunk(long x) {
        for (int i = 0; i < 30000; i++)
            x = right_outer(left_outer(x));
        return x;
    }

    [MethodImpl(Keep)] static long sorts() {
        var random = new Random(1);
        var words = new List<string>();
        for (int i = 0; i < 10000; i++)
            words.Add(random.Next().ToString());
        words.Sort(StringComparer.Ordinal);
        return words.GroupBy(word => word.Length).Count() + 1;
    }

    [MethodImpl(Keep)] static long matches() {
        long found = 0;
        for (int i = 0; i < 5000; i++)
            if (Regex.IsMatch("hello user" + i + "@example.com", @"(\w+)@(\w+)\.com"))
                found++;
        return found;
    }

    [MethodImpl(Keep)] static long zips() {
        var packed = new MemoryStream();
        using (var zip = new GZipStream(packed, CompressionLevel.Optimal, true))
            for (int i = 0; i < 3000; i++)
                zip.Write(Encoding.UTF8.GetBytes("line " + i * 31));
        return packed.Length + 1;
    }

    [MethodImpl(Keep)] static long round(long x) => trunk(x) + sorts() + matches() + zips();

    static int Main() {
        long x = 1;
        for (int i = 0; i < 120; i++)
            x = round(x);
        return x == 0 ? 1 : 0;
    }
}
