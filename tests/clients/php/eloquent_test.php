<?php

// Laravel's Eloquent and query builder, on the settings of a new application.

// phpcs:disable PSR1.Classes.ClassDeclaration -- the script needs a model

declare(strict_types=1);

use Illuminate\Database\Capsule\Manager as DB;
use Illuminate\Database\Eloquent\Builder;
use Illuminate\Database\Eloquent\Model;

require 'Illuminate/autoload.php';
require __DIR__ . '/support.php';

class Job extends Model
{
    public const UPDATED_AT = null;

    protected $guarded = ['id'];
    protected $casts = ['payload' => 'array', 'run_at' => 'datetime'];
}

function jobs(string $queue): Builder
{
    return Job::where('queue', $queue)->orderBy('id');
}

/** @return list<Job> */
function createJobs(string $queue, int ...$users): array
{
    $payload = fn (int $user) => ['user' => $user, 'to' => ['plan' => "p$user"], 'tags' => range(1, $user)];
    return array_map(
        fn (int $user) => Job::create(['queue' => $queue, 'type' => 'email', 'payload' => $payload($user)]),
        $users,
    );
}

/** @return list<int> */
function users(iterable $jobs): array
{
    return array_map(fn (Job $job) => $job->payload['user'], [...$jobs]);
}

$capsule = new DB();
$capsule->addConnection([
    'driver' => 'pgsql',
    'url' => getenv('JOBWIRE_URL'),
    'charset' => 'utf8',
    'prefix' => '',
    'schema' => 'public',
    'sslmode' => 'prefer',
]);
$capsule->setAsGlobal();
$capsule->bootEloquent();

runTests([
    'introspects' => function (): void {
        $schema = DB::schema();
        assertSame([true, false], [$schema->hasTable('jobs'), $schema->hasTable('migrations')]);
        assertSame(true, $schema->hasColumns('jobs', ['id', 'payload', 'timeout']));
        assertSame(true, in_array('jobs', array_column($schema->getAllTables(), 'tablename'), true));
    },

    'creates' => function (PDO $db, string $queue): void {
        $given = ['queue' => $queue, 'type' => "it's é", 'payload' => ['user' => 7]];
        $job = Job::findOrFail(Job::create($given + ['run_at' => '2020-02-03 04:05:06'])->id);
        assertSame($given, $job->only('queue', 'type', 'payload'));
        assertSame('2020-02-03T04:05:06+00:00', $job->run_at->toIso8601String());
        DB::table('jobs')->insert([['queue' => $queue, 'type' => 'a'], ['queue' => $queue, 'type' => 'b']]);
        assertSame(1, DB::table('jobs')->insertOrIgnore(['queue' => $queue, 'type' => 'c']));
        assertSame(['ready', 'ready', 'ready', 'ready'], statuses($db, $queue));
    },

    'filters by a JSON key' => function (PDO $db, string $queue): void {
        createJobs($queue, 1, 2, 3);
        assertSame([1], users(jobs($queue)->where('payload->user', 1)->get()));
        assertSame([2], users(jobs($queue)->where('payload->to->plan', 'p2')->get()));
        assertSame([2, 3], users(jobs($queue)->whereJsonContains('payload->tags', 2)->get()));
        assertSame([3], users(jobs($queue)->whereJsonLength('payload->tags', '>', 2)->get()));
    },

    'pages' => function (PDO $db, string $queue): void {
        createJobs($queue, 1, 2, 3, 4, 5);
        $page = jobs($queue)->paginate(2, page: 2);
        assertSame([5, [3, 4]], [$page->total(), users($page)]);
        assertSame([1, 2, 3, 4, 5], users(jobs($queue)->lazyById(2)));
    },

    'updates' => function (PDO $db, string $queue): void {
        [$first, $second] = createJobs($queue, 1, 2, 3);
        $first->update(['status' => 'cancelled']);
        assertSame(2, jobs($queue)->where('status', 'ready')->increment('priority', 2));
        Job::whereKey($second->id)->update(['payload->user' => 20]);
        assertSame([20, 3], users(jobs($queue)->where('priority', 2)->get()));
    },

    'deletes' => function (PDO $db, string $queue): void {
        createJobs($queue, 1, 2, 3)[0]->delete();
        assertSame(1, jobs($queue)->where('payload->user', 2)->delete());
        assertSame([3], users(jobs($queue)->get()));
    },

    // Laravel writes these with ctid.
    'updates and deletes with a limit' => function (PDO $db, string $queue): void {
        createJobs($queue, 1, 2, 3);
        assertSame(2, jobs($queue)->limit(2)->update(['status' => 'cancelled']));
        assertSame(1, jobs($queue)->limit(1)->delete());
        assertSame(['cancelled', 'ready'], statuses($db, $queue));
    },

    'reads an interval' => function (PDO $db, string $queue): void {
        $job = Job::create(['queue' => $queue, 'type' => 'email', 'timeout' => '90 seconds'])->refresh();
        assertSame(['00:01:30', '00:00:15'], [$job->timeout, $job->backoff_base]);
    },

    'makes a rival wait for a row lock' => function (PDO $rival, string $queue): void {
        [$job] = createJobs($queue, 1);
        DB::connection()->transaction(function () use ($job, $rival): void {
            $locked = Job::lockForUpdate()->findOrFail($job->id);
            $rival->exec("SET statement_timeout = '200ms'");
            $failure = failureOf(fn () => $rival->exec("SELECT id FROM jobs WHERE id = $job->id FOR UPDATE"));
            assertSame('57014', $failure->getCode());
            $locked->update(['priority' => $locked->priority + 1]);
        });
        assertSame(1, $job->refresh()->priority);
    },
]);
