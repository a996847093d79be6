<?php

declare(strict_types=1);

require __DIR__ . '/support.php';

runTests([
    'logs in by password over verified TLS' => function (PDO $db, string $queue): void {
        assertSame(['jobwire'], column($db, 'SELECT current_user'));
        enqueue($db, $queue, 1);
        assertSame(['ready'], statuses($db, $queue));
    },

    'is refused with a wrong password' => function (): void {
        $message = failureOf(fn () => connect(password: 'wrong'))->getMessage();
        assertSame(true, str_contains($message, 'password authentication failed'));
    },
]);
