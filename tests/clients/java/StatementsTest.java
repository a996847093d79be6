import static org.junit.Assert.assertArrayEquals;
import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.io.StringReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.sql.BatchUpdateException;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.OffsetDateTime;
import java.util.Collections;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.Test;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyManager;
import org.postgresql.util.PGInterval;
import org.postgresql.util.PGobject;

/** Parameters, results, batches, generated keys, fetch size and COPY. */
public class StatementsTest extends JdbcCase {
    private static final String INSERT = "INSERT INTO jobs (queue, type) VALUES (?, ?)";

    @Test
    public void valuesAreTheSameInTextAndBinary() throws SQLException {
        OffsetDateTime runAt = OffsetDateTime.parse("2020-02-03T04:05:06.789012Z");
        String sql = "INSERT INTO jobs (queue, type, payload, priority, max_attempts, run_at,"
                + " backoff_exponent, timeout, strand) VALUES (?, ?, ?::jsonb, ?, ?, ?, ?, ?, ?)"
                + " RETURNING *, ARRAY[priority, 1] AS ints, ARRAY[type] AS texts, 1.50 AS exact";
        for (int run = 0; run < RUNS_TO_BINARY; run++) {
            try (PreparedStatement insert = prepare(sql, queue, "it's é", "{\"n\": 1}", (short) -3,
                    7L, runAt, 1.5, new PGInterval("90 seconds"))) {
                insert.setNull(9, Types.VARCHAR);
                ResultSet job = insert.executeQuery();
                assertTrue(job.next());
                assertTrue(job.getLong("id") > 0);
                assertEquals("it's é", job.getString("type"));
                assertEquals("{\"n\": 1}", job.getString("payload"));
                assertEquals(-3, job.getObject("priority"));
                assertEquals(7, job.getObject("max_attempts"));
                assertEquals(runAt, job.getObject("run_at", OffsetDateTime.class));
                assertEquals(1.5, job.getObject("backoff_exponent"));
                assertEquals(new PGInterval("00:01:30"), job.getObject("timeout"));
                assertNull(job.getObject("strand"));
                assertArrayEquals(new Integer[] {-3, 1}, (Object[]) job.getArray("ints").getArray());
                assertArrayEquals(new String[] {"it's é"}, (Object[]) job.getArray("texts").getArray());
                assertEquals(new BigDecimal("1.50"), job.getObject("exact"));
            }
        }
    }

    @Test
    public void jsonbObjectsAndTimestampsAreParameters() throws SQLException {
        PGobject payload = new PGobject();
        payload.setType("jsonb");
        payload.setValue("{\"n\": 1}");
        Timestamp runAt = Timestamp.valueOf("2020-02-03 04:05:06.789");
        String sql = "INSERT INTO jobs (queue, type, payload, run_at) VALUES (?, 'email', ?, ?)"
                + " RETURNING payload, run_at";
        for (int run = 0; run < RUNS_TO_BINARY; run++) {
            try (PreparedStatement insert = prepare(sql, queue, payload, runAt)) {
                ResultSet job = insert.executeQuery();
                assertTrue(job.next());
                assertEquals(payload, job.getObject("payload"));
                assertEquals(runAt, job.getTimestamp("run_at"));
            }
        }
    }

    @Test
    public void arraysAreParameters() throws SQLException {
        enqueue(3);
        String sql = "SELECT priority FROM jobs WHERE queue = ANY(?) AND priority = ANY(?) ORDER BY id";
        for (int run = 0; run < RUNS_TO_BINARY; run++) {
            assertEquals(List.of("1", "3"), column(sql, new String[] {queue}, new long[] {1, 3}));
        }
    }

    @Test
    public void aBatchReturnsItsGeneratedKeys() throws SQLException {
        int count = 600;
        try (PreparedStatement insert =
                connection.prepareStatement(INSERT, Statement.RETURN_GENERATED_KEYS)) {
            for (int n = 0; n < count; n++) {
                insert.setString(1, queue);
                insert.setString(2, "email");
                insert.addBatch();
            }
            assertArrayEquals(IntStream.generate(() -> 1).limit(count).toArray(), insert.executeBatch());
            List<String> ids = column("SELECT id FROM jobs WHERE queue = ? ORDER BY id", queue);
            assertEquals(count, ids.size());
            assertEquals(ids, read(insert.getGeneratedKeys(), "id"));
        }
    }

    @Test
    public void generatedKeysCanBeNamed() throws SQLException {
        try (PreparedStatement insert = connection.prepareStatement(INSERT, new String[] {"id"})) {
            insert.setString(1, queue);
            insert.setString(2, "email");
            assertEquals(1, insert.executeUpdate());
            assertEquals(column("SELECT id FROM jobs WHERE queue = ?", queue),
                    read(insert.getGeneratedKeys(), "id"));
        }
    }

    @Test
    public void oneBadRowUndoesItsBatch() throws SQLException {
        try (PreparedStatement insert = prepare(INSERT, queue)) {
            for (String type : new String[] {"email", null, "email"}) {
                insert.setString(2, type);
                insert.addBatch();
            }
            assertEquals("23502", assertThrows(BatchUpdateException.class, insert::executeBatch).getSQLState());
        }
        assertEquals(List.of(), statuses());
    }

    @Test
    public void fetchSizeKeepsAPortalOpenAcrossOtherStatements() throws SQLException {
        enqueue(25);
        connection.setAutoCommit(false);
        try (PreparedStatement select =
                prepare("SELECT id, priority FROM jobs WHERE queue = ? ORDER BY id", queue)) {
            select.setFetchSize(10);
            ResultSet jobs = select.executeQuery();
            for (int n = 1; n <= 25; n++) {
                assertTrue(jobs.next());
                assertEquals(n, jobs.getInt("priority"));
                execute("UPDATE jobs SET status = 'cancelled' WHERE id = ?", jobs.getLong("id"));
            }
            assertFalse(jobs.next());
        }
        connection.commit();
        assertEquals(Collections.nCopies(25, "cancelled"), statuses());
    }

    @Test
    public void copyRunsInAndOut() throws SQLException, IOException {
        CopyManager copy = connection.unwrap(PGConnection.class).getCopyAPI();
        String lines = (queue + ",email\n").repeat(100);
        assertEquals(100, copy.copyIn("COPY jobs (queue, type) FROM STDIN CSV", new StringReader(lines)));
        StringWriter out = new StringWriter();
        copy.copyOut("COPY (SELECT queue, type FROM jobs WHERE queue = '" + queue + "') TO STDOUT CSV", out);
        assertEquals(lines, out.toString());
    }
}
