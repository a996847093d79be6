import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.gson.Gson;
import com.google.gson.JsonElement;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import org.postgresql.PGConnection;
import org.postgresql.PGNotification;
import org.postgresql.ds.PGSimpleDataSource;

/** A streaming worker that SIGTERM or Ctrl-C stops cleanly. Needs the JDBC driver and Gson. */
public final class Worker {
    private static final int CONCURRENCY = 8;
    // More than can run, so that the next job is already here when one ends.
    private static final int PREFETCH = 32;
    // A live server sends a heartbeat after 3 s of silence.
    private static final int SILENCE_SECONDS = 10;
    // One thread both reads pushes and sends acks, so an ack can wait this long.
    private static final int POLL_MILLISECONDS = 20;

    private record Job(long id, String receipt, JsonElement payload) {}

    private record Failure(String receipt, Throwable error) {}

    private final Gson gson = new Gson();
    private final BlockingQueue<Runnable> waiting = new LinkedBlockingQueue<>();
    private final ThreadPoolExecutor pool =
            new ThreadPoolExecutor(CONCURRENCY, CONCURRENCY, 0, SECONDS, waiting);
    private final BlockingQueue<String> acks = new LinkedBlockingQueue<>();
    private final BlockingQueue<Failure> failures = new LinkedBlockingQueue<>();
    private volatile boolean stopping;
    private long heardAt;

    private static void sendEmail(Job job) throws InterruptedException {
        JsonElement address = job.payload().getAsJsonObject().get("to");
        if (address == null) {
            throw new IllegalArgumentException("the job has no address");
        }
        Thread.sleep(5);
        System.out.println("sent to " + address.getAsString());
    }

    public static void main(String[] args) {
        Worker worker = new Worker();
        CompletableFuture<Integer> status = new CompletableFuture<>();
        // Left to itself, the JVM exits with 143 after SIGTERM, however cleanly it stopped.
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            worker.stopping = true;
            Runtime.getRuntime().halt(status.join());
        }));
        try {
            worker.run();
            status.complete(0);
        } catch (Throwable error) {
            error.printStackTrace();
            status.complete(1);
            System.exit(1);
        }
    }

    private void run() throws InterruptedException {
        PGSimpleDataSource source = Jobwire.fromEnvironment();
        source.setSocketTimeout(SILENCE_SECONDS);
        while (!stopping) {
            try (Connection connection = source.getConnection()) {
                serve(connection);
            } catch (SQLException error) {
                System.err.println("connection failed: " + error.getMessage());
                // The server gives that connection's jobs to others.
                waiting.clear();
                Thread.sleep(1000);
            }
        }
        pool.shutdown();
        pool.awaitTermination(Long.MAX_VALUE, SECONDS);
    }

    private void serve(Connection connection) throws SQLException, InterruptedException {
        execute(connection, "SET jobwire.prefetch = " + PREFETCH);
        execute(connection, "LISTEN heartbeat; LISTEN \"jobs:emails\"");
        while (!stopping) {
            receive(connection.unwrap(PGConnection.class));
            settle(connection);
        }

        waiting.clear();
        pool.shutdown();
        execute(connection, "UNLISTEN *");
        while (!pool.awaitTermination(POLL_MILLISECONDS, MILLISECONDS)) {
            settle(connection);
        }
        settle(connection);
        // Hands back the jobs that never started, so that they do not count as lost.
        execute(connection, "SELECT release_all()");
    }

    private void receive(PGConnection connection) throws SQLException {
        for (PGNotification notification : connection.getNotifications(POLL_MILLISECONDS)) {
            heardAt = System.nanoTime();
            if (!notification.getName().equals("heartbeat")) {
                Job job = gson.fromJson(notification.getParameter(), Job.class);
                pool.execute(() -> perform(job));
            }
        }
        if (System.nanoTime() - heardAt > SECONDS.toNanos(SILENCE_SECONDS)) {
            throw new SQLException("the server is silent");
        }
    }

    private void perform(Job job) {
        try {
            sendEmail(job);
            acks.add(job.receipt());
        } catch (Throwable error) {
            failures.add(new Failure(job.receipt(), error));
        }
    }

    private void settle(Connection connection) throws SQLException {
        List<String> receipts = new ArrayList<>();
        if (acks.drainTo(receipts) > 0) {
            Object batch = connection.createArrayOf("text", receipts.toArray());
            execute(connection, "SELECT ack_all(?)", batch);
        }
        for (Failure failure = failures.poll(); failure != null; failure = failures.poll()) {
            StringWriter backtrace = new StringWriter();
            failure.error().printStackTrace(new PrintWriter(backtrace));
            execute(connection, "SELECT fail(?, ?, ?)",
                    failure.receipt(), failure.error().toString(), backtrace.toString());
        }
    }

    private void execute(Connection connection, String sql, Object... values) throws SQLException {
        try (PreparedStatement statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < values.length; i++) {
                statement.setObject(i + 1, values[i]);
            }
            statement.execute();
        }
        heardAt = System.nanoTime();
    }
}
