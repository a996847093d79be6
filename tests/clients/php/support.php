<?php

declare(strict_types=1);

/** @param array<int, mixed> $options */
function connect(array $options = [], ?string $password = null): PDO
{
    $url = parse_url(getenv('JOBWIRE_URL'));
    $settings = str_replace('&', ';', urldecode($url['query'] ?? ''));
    $dsn = "pgsql:host={$url['host']};port={$url['port']};dbname=jobwire;$settings";
    return new PDO($dsn, $url['user'], $password ?? $url['pass'] ?? null, $options);
}

/** @return list<mixed> */
function column(PDO $db, string $sql, mixed ...$values): array
{
    $statement = $db->prepare($sql);
    $statement->execute($values);
    return $statement->fetchAll(PDO::FETCH_COLUMN);
}

function enqueue(PDO $db, string $queue, int $count): void
{
    $sql = "INSERT INTO jobs (queue, type, priority) SELECT ?, 'email', n FROM generate_series(1, ?::int) n";
    $db->prepare($sql)->execute([$queue, $count]);
}

/** @return list<string> */
function statuses(PDO $db, string $queue): array
{
    return column($db, 'SELECT status FROM jobs WHERE queue = ? ORDER BY id', $queue);
}

function assertSame(mixed $expected, mixed $actual): void
{
    if ($expected !== $actual) {
        throw new AssertionError('expected ' . json_encode($expected) . ', got ' . json_encode($actual));
    }
}

function failureOf(callable $action): PDOException
{
    try {
        $action();
    } catch (PDOException $failure) {
        return $failure;
    }
    throw new AssertionError('expected a PDOException');
}

/**
 * Gives each test a connection and a queue of its own, and exits with 1 if any fails.
 *
 * @param array<string, callable(PDO, string): void> $tests
 */
function runTests(array $tests): never
{
    set_error_handler(fn (int $level, string $message) => throw new ErrorException($message));
    $failed = 0;
    foreach ($tests as $name => $test) {
        try {
            $test(connect(), $name);
            echo "ok: $name\n";
        } catch (Throwable $failure) {
            $failed++;
            echo "FAILED: $name\n$failure\n";
        }
    }
    exit($failed > 0 ? 1 : 0);
}
