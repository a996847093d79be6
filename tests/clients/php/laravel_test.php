<?php

// phpcs:disable PSR1.Classes.ClassDeclaration, PSR1.Files.SideEffects -- a worker needs its jobs' classes

declare(strict_types=1);

use Illuminate\Bus\BusServiceProvider;
use Illuminate\Config\Repository;
use Illuminate\Contracts\Debug\ExceptionHandler;
use Illuminate\Contracts\Queue\ShouldQueue;
use Illuminate\Foundation\Application;
use Illuminate\Foundation\Exceptions\Handler;
use Illuminate\Queue\Events\JobFailed;
use Illuminate\Queue\InteractsWithQueue;
use Illuminate\Queue\QueueServiceProvider;
use Illuminate\Queue\WorkerOptions;

require 'Illuminate/autoload.php';
require 'Pheanstalk/autoload.php';
require __DIR__ . '/support.php';

class PassingJob implements ShouldQueue
{
    use InteractsWithQueue;

    /** @var list<string> */
    public static array $runs = [];

    public function handle(): void
    {
        self::$runs[] = static::class . ' ' . $this->attempts();
    }
}

class FailingJob extends PassingJob
{
    public int $tries = 3;

    public function handle(): void
    {
        parent::handle();
        throw new RuntimeException('the card was declined');
    }
}

$app = new Application(sys_get_temp_dir());
$connection = ['driver' => 'beanstalkd', 'host' => '127.0.0.1', 'port' => (int) $argv[1], 'queue' => 'default'];
$app->instance('config', new Repository([
    'queue' => ['default' => 'beanstalkd', 'connections' => ['beanstalkd' => $connection]],
    'logging' => ['default' => 'null', 'channels' => ['null' => ['driver' => 'stack', 'channels' => []]]],
]));
$app->singleton(ExceptionHandler::class, Handler::class);
$app->register(BusServiceProvider::class);
$app->register(QueueServiceProvider::class);
$app['events']->listen(function (JobFailed $event): void {
    PassingJob::$runs[] = 'failed: ' . $event->exception->getMessage();
});

$app['queue']->push(new FailingJob());
$app['queue']->push(new PassingJob());
assertSame(2, $app['queue']->size());
$options = new WorkerOptions();
[$options->stopWhenEmpty, $options->sleep] = [true, 0];
$app['queue.worker']->daemon('beanstalkd', 'default', $options);

$runs = ['FailingJob 1', 'FailingJob 2', 'FailingJob 3', 'failed: the card was declined', 'PassingJob 1'];
assertSame($runs, PassingJob::$runs);
assertSame(0, $app['queue']->size());
