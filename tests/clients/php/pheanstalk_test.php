<?php

declare(strict_types=1);

use Pheanstalk\Pheanstalk;

require 'Pheanstalk/autoload.php';
require __DIR__ . '/support.php';

$client = Pheanstalk::create('127.0.0.1', (int) $argv[1]);
$id = $client->useTube('mail')->put('hello')->getId();
$client->watchOnly('mail');
$client->release($client->reserve(), 7, 1000);
assertSame($id, $client->peekDelayed()->getId());
assertSame(1, $client->kick(5));
$client->bury($client->reserveWithTimeout(0));
$client->kickJob($client->peekBuried());
$client->pauseTube('mail', 1000);
assertSame(null, $client->reserveWithTimeout(0));
$client->resumeTube('mail');

$job = $client->reserve();
$client->touch($job);
$stats = $client->statsJob($job);
assertSame(['hello', '3', '1', '2'], [$job->getData(), $stats['reserves'], $stats['buries'], $stats['kicks']]);
assertSame(['1', '1'], [$client->stats()['total-jobs'], $client->statsTube('mail')['current-jobs-reserved']]);
assertSame(['default', 'mail'], $client->listTubes());
$client->delete($job);
