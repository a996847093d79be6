import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.util.Collections;
import java.util.List;
import org.junit.Test;
import org.junit.function.ThrowingRunnable;
import org.postgresql.PGConnection;
import org.postgresql.PGNotification;

/** Taking, streaming, settling, transactions, errors and pools. */
public class SessionsTest extends JdbcCase {
    private static final String TAKE =
            "SELECT receipt FROM jobs WHERE queue = ? LIMIT ? FOR TAKE WAIT ? LEASE ?";

    private static void assertFails(String sqlState, ThrowingRunnable action) {
        assertEquals(sqlState, assertThrows(SQLException.class, action).getSQLState());
    }

    @Test
    public void takesAndSettlesInTextAndBinary() throws SQLException {
        for (int run = 0; run < RUNS_TO_BINARY; run++) {
            execute("DELETE FROM jobs WHERE queue = ?", queue);
            enqueue(4);
            List<String> receipts = column(TAKE, queue, 10, 5, "1min");
            Object rest = connection.createArrayOf("text", receipts.subList(2, 4).toArray());
            assertEquals(List.of("t"), column("SELECT ack(?, ?::jsonb)", receipts.get(0), "{}"));
            assertEquals(List.of("t"), column("SELECT fail(?, ?)", receipts.get(1), "boom"));
            assertEquals(List.of("2"), column("SELECT ack_all(?)", rest));
            assertEquals(List.of("completed", "retrying", "completed", "completed"), statuses());
        }
    }

    @Test
    public void ackAllAcceptsAStringArray() throws SQLException {
        enqueue(2);
        // The driver declares a String[] as varchar[].
        Object receipts = column(TAKE, queue, 2, 5, 60).toArray(new String[0]);
        assertEquals(List.of("2"), column("SELECT ack_all(?)", receipts));
    }

    @Test
    public void jobsStream() throws SQLException {
        enqueue(10);
        execute("SET jobwire.prefetch = 3");
        execute("LISTEN \"jobs:" + queue + "\"");
        for (int received = 0; received < 10; ) {
            PGNotification[] pushes = connection.unwrap(PGConnection.class).getNotifications(30_000);
            assertTrue(pushes.length > 0);
            for (PGNotification push : pushes) {
                JsonObject job = JsonParser.parseString(push.getParameter()).getAsJsonObject();
                assertEquals("jobs:" + queue, push.getName());
                assertEquals(++received, job.get("priority").getAsInt());
                execute("SELECT pg_notify('ack', ?)", job.get("receipt").getAsString());
            }
        }
        assertEquals(Collections.nCopies(10, "completed"), statuses());
    }

    @Test
    public void transactionsCommitAndRollBack() throws SQLException {
        connection.setAutoCommit(false);
        enqueue(5);
        connection.rollback();
        enqueue(1);
        Savepoint savepoint = connection.setSavepoint();
        enqueue(5);
        connection.rollback(savepoint);
        connection.releaseSavepoint(savepoint);
        connection.commit();
        assertEquals(List.of("ready"), statuses());
    }

    @Test
    public void isolationAndReadOnlyModesApply() throws SQLException {
        connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        assertEquals(Connection.TRANSACTION_REPEATABLE_READ, connection.getTransactionIsolation());
        connection.setReadOnly(true);
        connection.setAutoCommit(false);
        assertFails("25006", () -> enqueue(1));
    }

    @Test
    public void errorsLeaveTheConnectionUsable() throws SQLException {
        assertFails("22P02", () -> execute("SELECT ack(?)", "42"));
        connection.setAutoCommit(false);
        assertFails("42703", () -> execute("SELECT missing FROM jobs"));
        assertFails("25P02", () -> enqueue(1));
        connection.rollback();
        assertTrue(connection.isValid(30));
        enqueue(1);
        assertEquals(List.of("ready"), statuses());
    }

    @Test
    public void aQueryTimeoutCancelsAWait() throws SQLException {
        try (PreparedStatement take = prepare(TAKE, queue, 1, 30, 60)) {
            take.setQueryTimeout(1);
            assertFails("57014", take::executeQuery);
        }
        assertEquals(List.of(), statuses());
    }

    @Test
    public void aPoolResetsItsConnections() throws SQLException {
        enqueue(1);
        connection.close();
        try (HikariDataSource pool = new HikariDataSource()) {
            pool.setDataSource(Jobwire.fromEnvironment());
            pool.setMaximumPoolSize(1);
            connection = pool.getConnection();
            List<String> pid = column("SELECT pg_backend_pid()");
            execute("SET jobwire.prefetch = 7");
            execute("SELECT id FROM jobs WHERE queue = ? FOR TAKE HOLD", queue);
            for (int run = 0; run < RUNS_TO_BINARY; run++) {
                assertEquals(List.of("in_flight"), statuses());
            }
            connection.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
            connection.setAutoCommit(false);
            enqueue(5);
            connection.close();

            connection = pool.getConnection();
            assertEquals(pid, column("SELECT pg_backend_pid()"));
            assertEquals(List.of("read committed"), column("SHOW transaction_isolation"));
            execute("DISCARD ALL");
            assertEquals(List.of("1"), column("SHOW jobwire.prefetch"));
            assertEquals(List.of("ready"), statuses());
            connection.close();
        }
    }
}
