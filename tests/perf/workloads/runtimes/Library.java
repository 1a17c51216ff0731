// SPDX-License-Identifier: GPL-2.0
// Nearly all of the time is in the JDK's own code. The first argument says what runs, and where.
import java.io.*;
import java.security.MessageDigest;
import java.util.*;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.zip.GZIPOutputStream;
import javax.tools.ToolProvider;

public class Library implements Runnable {
    static long sink;
    static Library library;
    static boolean yields;
    static String[] javacArguments;

    static void sorts() {
        Random random = new Random(1);
        List<String> words = new ArrayList<>();
        for (int i = 0; i < 20000; i++)
            words.add(Integer.toString(random.nextInt()));
        Collections.sort(words);
        sink += words.stream().filter(word -> word.length() > 9)
                     .collect(Collectors.groupingBy(String::length)).size();
    }

    static void matches() {
        Pattern address = Pattern.compile("(\\w+)@(\\w+)\\.com");
        for (int i = 0; i < 20000; i++) {
            // A virtual thread comes back with only its innermost frames on the stack.
            if (yields && i == 10000)
                Thread.yield();
            if (address.matcher("hello user" + i + "@example.com bye").find())
                sink++;
        }
    }

    static void zips() throws Exception {
        try (GZIPOutputStream zip = new GZIPOutputStream(new ByteArrayOutputStream())) {
            for (int i = 0; i < 3000; i++)
                zip.write(("line " + i * 31).getBytes());
        }
        sink += MessageDigest.getInstance("SHA-256").digest(new byte[1 << 20])[0];
    }

    static void compiles() {
        if (ToolProvider.getSystemJavaCompiler().run(null, null, null, javacArguments) != 0)
            throw new IllegalStateException();
    }

    static void round() throws Exception {
        sorts();
        matches();
        zips();
    }

    public void run() {
        try {
            if (javacArguments != null) {
                for (int i = 0; i < 4; i++)
                    compiles();
            } else {
                for (int i = 0; i < 60; i++)
                    round();
            }
        } catch (Exception error) {
            error.printStackTrace();
            System.exit(1);
        }
    }

    static void startVirtual() throws Exception {
        ((Thread)Thread.class.getMethod("startVirtualThread", Runnable.class)
                             .invoke(null, library)).join();
    }

    static void configure(String[] arguments) {
        if (arguments[0].equals("javac"))
            javacArguments = Arrays.copyOfRange(arguments, 1, arguments.length);
        yields = arguments[0].equals("virtual");
        library = new Library();
    }

    public static void main(String[] arguments) throws Exception {
        configure(arguments);
        if (yields)
            startVirtual();
        else
            library.run();
    }
}
