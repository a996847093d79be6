<?php

declare(strict_types=1);

require __DIR__ . '/support.php';

function checkParametersComeBack(PDO $db, string $queue): void
{
    $job = [
        'queue' => $queue,
        'type' => "it's é",
        'payload' => '{"to": "a\\"b"}',
        'priority' => -3,
        'run_at' => '2020-02-03 04:05:06.789+00',
        'timeout' => '00:01:30',
        'strand' => null,
    ];
    $columns = implode(', ', array_keys($job));
    $placeholders = ':' . implode(', :', array_keys($job));
    $insert = $db->prepare("INSERT INTO jobs ($columns) VALUES ($placeholders) RETURNING $columns");
    $insert->execute($job);
    assertSame([$job], $insert->fetchAll(PDO::FETCH_ASSOC));
}

runTests([
    'parameters come back as they went in' => checkParametersComeBack(...),

    'emulated parameters come back too' => function (PDO $db, string $queue): void {
        $db->setAttribute(PDO::ATTR_EMULATE_PREPARES, true);
        checkParametersComeBack($db, $queue);
    },

    'lastInsertId names the new job' => function (PDO $db, string $queue): void {
        enqueue($db, $queue, 2);
        assertSame(column($db, 'SELECT max(id) FROM jobs WHERE queue = ?', $queue), [(int) $db->lastInsertId()]);
    },

    'column types are described' => function (PDO $db): void {
        $select = $db->query('SELECT id, payload, timeout FROM jobs');
        $types = array_map(fn (int $n) => $select->getColumnMeta($n)['native_type'], [0, 1, 2]);
        assertSame(['int8', 'jsonb', 'interval'], $types);
    },

    'columns are traced to their table' => function (PDO $db): void {
        assertSame('jobs', $db->query('SELECT id FROM jobs')->getColumnMeta(0)['table'] ?? null);
    },

    'COPY runs in and out' => function (PDO $db, string $queue): void {
        $db->exec('DELETE FROM jobs');
        $lines = array_map(fn (int $n) => "$queue\temail\t{\"n\": $n}\t\\N\n", range(1, 500));
        $columns = 'queue, type, payload, strand';
        assertSame(true, $db->pgsqlCopyFromArray('jobs', $lines, "\t", '\\\\N', $columns));
        assertSame($lines, $db->pgsqlCopyToArray('jobs', "\t", '\\\\N', $columns));
    },

    'takes and settles' => function (PDO $db, string $queue): void {
        enqueue($db, $queue, 4);
        $take = 'SELECT receipt FROM jobs WHERE queue = ? LIMIT ? FOR TAKE WAIT ?';
        [$acked, $failed, $third, $fourth] = column($db, $take, $queue, 10, '5s');
        assertSame([true], column($db, 'SELECT ack(?, ?)', $acked, '{"ok": true}'));
        assertSame([true], column($db, 'SELECT fail(?, ?)', $failed, 'boom'));
        assertSame([2], column($db, 'SELECT ack_all(ARRAY[?, ?])', $third, $fourth));
        assertSame(['completed', 'retrying', 'completed', 'completed'], statuses($db, $queue));
    },

    'jobs stream' => function (PDO $db, string $queue): void {
        enqueue($db, $queue, 3);
        $db->exec("LISTEN \"jobs:$queue\"");
        foreach ([1, 2, 3] as $priority) {
            $push = $db->pgsqlGetNotify(PDO::FETCH_ASSOC, 30_000);
            $job = json_decode($push['payload']);
            assertSame(["jobs:$queue", $priority], [$push['message'], $job->priority]);
            assertSame([true], column($db, 'SELECT ack(?)', $job->receipt));
        }
        assertSame(['completed', 'completed', 'completed'], statuses($db, $queue));
    },

    'transactions commit and roll back' => function (PDO $db, string $queue): void {
        $db->beginTransaction();
        enqueue($db, $queue, 5);
        $db->rollBack();
        $db->beginTransaction();
        enqueue($db, $queue, 1);
        assertSame([], statuses(connect(), $queue));
        $db->commit();
        assertSame(['ready'], statuses(connect(), $queue));
    },

    'errors leave the connection usable' => function (PDO $db, string $queue): void {
        $db->beginTransaction();
        assertSame('22P02', failureOf(fn () => column($db, 'SELECT ack(?)', 42))->getCode());
        assertSame('25P02', failureOf(fn () => enqueue($db, $queue, 1))->getCode());
        $db->rollBack();
        enqueue($db, $queue, 1);
        assertSame(['ready'], statuses($db, $queue));
    },

    'a persistent connection is reset' => function (PDO $observer, string $queue): void {
        enqueue($observer, $queue, 1);
        $db = connect([PDO::ATTR_PERSISTENT => true]);
        $pid = $db->pgsqlGetPid();
        $db->exec('SET jobwire.prefetch = 7');
        column($db, 'SELECT id FROM jobs WHERE queue = ? FOR TAKE HOLD', $queue);
        $db->beginTransaction();
        enqueue($db, $queue, 5);
        unset($db);

        $db = connect([PDO::ATTR_PERSISTENT => true]);
        assertSame([$pid], column($db, 'SELECT pg_backend_pid()'));
        assertSame(['in_flight'], statuses($db, $queue));
        $db->exec('DISCARD ALL');
        assertSame(['1'], column($db, 'SHOW jobwire.prefetch'));
        assertSame(['ready'], statuses($observer, $queue));
    },
]);
