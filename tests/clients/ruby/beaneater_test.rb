# frozen_string_literal: true

PORT = ARGV.shift

require 'beaneater'
require 'minitest/autorun'

# A job's life through beaneater, which Backburner is built on.
class BeaneaterTest < Minitest::Test
  def setup
    @client = Beaneater.new("127.0.0.1:#{PORT}")
    @tube = @client.tubes['mail']
  end

  def release_and_bury
    @tube.reserve(0).release(delay: 1000)
    @tube.kick(1)
    @tube.reserve(0).bury
    @tube.peek(:buried).kick
  end

  def test_a_job_is_counted_through_its_life
    @tube.put('hello', pri: 5)
    release_and_bury
    job = @tube.reserve(0)
    counts = %w[pri reserves releases buries kicks].map { |key| job.stats[key] }

    assert_equal ['hello', 5, 3, 1, 1, 2], [job.body, *counts]
    job.delete
  end

  def test_statistics_are_read
    assert_equal 65_535, @client.stats.max_job_size
    assert_includes @client.tubes.map(&:name), 'default'
    assert_raises(Beaneater::TimedOutError) { @client.tubes['empty'].reserve(0) }
  end
end
