# frozen_string_literal: true

# Enqueues emails in one statement. Needs the pg gem: ruby producer.rb [count]

require 'json'
require 'pg'

# Adds jobs to the queue 'emails'.
class Producer
  ENQUEUE = "INSERT INTO jobs (queue, type, payload) SELECT 'emails', 'email', unnest($1::jsonb[])"

  def initialize(url)
    @connection = PG.connect(url)
  end

  def enqueue(addresses)
    payloads = addresses.map { |address| { to: address }.to_json }
    @connection.exec_params(ENQUEUE, [PG::TextEncoder::Array.new.encode(payloads)]).cmd_tuples
  end
end

count = Integer(ARGV.fetch(0, '10'))
producer = Producer.new(ENV.fetch('JOBWIRE_URL', 'postgres://app@127.0.0.1:7432/jobs'))
puts "enqueued #{producer.enqueue(Array.new(count) { |n| "user#{n + 1}@example.com" })} jobs"
