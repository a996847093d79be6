# frozen_string_literal: true

require 'active_record'
require 'minitest/autorun'

ActiveRecord::Base.establish_connection(ENV.fetch('JOBWIRE_URL'))

# A row of jobs.
class Job < ActiveRecord::Base
  # Active Record would take a column named type for the name of a subclass.
  self.inheritance_column = nil
  # Before Rails 7, an interval is a string unless it is declared.
  attribute :timeout, :interval
  attribute :backoff_base, :interval
  attribute :backoff_jitter, :interval
end

# Active Record on its default settings. Each test has a queue of its own.
class ActiveRecordTest < Minitest::Test
  def db = Job.connection

  def jobs = Job.where(queue: name).order(:id)

  def enqueue(*users) = users.map { |user| jobs.create!(type: 'email', payload: { user: }) }

  def users(relation) = relation.map { |job| job.payload['user'] }

  def test_introspects_tables
    assert_includes db.tables, 'jobs'
    assert_includes db.views, 'failed_jobs'
    assert_equal 'id', Job.primary_key
    assert_empty db.foreign_keys('jobs')
    assert_includes db.check_constraints('jobs').map(&:name), 'jobs_timeout_check'
  end

  def test_introspects_columns
    columns = Job.columns_hash.values_at('id', 'payload', 'run_at', 'timeout')
    assert_equal %i[integer jsonb datetime interval], columns.map(&:type)
    assert_equal [false, false, false, true], columns.map(&:null)
    assert_equal ['default', {}, 25], Job.column_defaults.values_at('queue', 'payload', 'max_attempts')
  end

  def test_dumps_the_schema
    schema = ActiveRecord::SchemaDumper.dump(db, StringIO.new).string
    assert_includes schema, 't.jsonb "payload", default: {}, null: false'
    refute_includes schema, 'Could not dump'
  end

  def test_creates
    given = { 'type' => "it's é", 'payload' => { 'user' => 7 }, 'run_at' => Time.utc(2020, 2, 3), 'after' => nil }
    job = Job.find(jobs.create!(given).id)
    assert_equal given, job.slice(*given.keys)
    assert_equal 'ready', job.status
  end

  def test_creates_in_bulk
    rows = [1, 2].map { |user| { queue: name, type: 'email', payload: { user: } } }
    assert_equal Job.insert_all!(rows).rows.flatten, jobs.ids
    assert_equal 2, Job.insert_all(rows).length
    assert_equal [1, 2, 1, 2], users(jobs)
  end

  def test_filters_by_a_json_key
    enqueue(1, 2, 3)
    assert_equal [2], users(jobs.where("payload ->> 'user' = ?", '2'))
    assert_equal [3], users(jobs.where('payload @> ?', { user: 3 }.to_json))
  end

  def test_pages
    enqueue(1, 2, 3, 4, 5)
    assert_equal [3, 4], users(jobs.limit(2).offset(2))
    assert_equal 5, jobs.count
    batches = jobs.unscope(:order).find_in_batches(batch_size: 2)
    assert_equal([[1, 2], [3, 4], [5]], batches.map { |batch| users(batch) })
  end

  def test_updates
    first, second = enqueue(1, 2, 3)
    first.update!(status: 'cancelled')
    assert_equal 2, jobs.where(status: 'ready').update_all(priority: 5)
    second.reload.increment!(:priority)
    assert_equal [['cancelled', 0], ['ready', 6], ['ready', 5]], jobs.pluck(:status, :priority)
  end

  def test_deletes
    enqueue(1, 2, 3).first.destroy!
    assert_equal 1, jobs.limit(1).delete_all
    assert_equal [3], users(jobs)
  end

  # Active Record asks for ISO 8601, and reads any other style as nil.
  def test_reads_an_interval
    job = jobs.create!(type: 'email', timeout: 90.seconds).reload
    assert_equal [90.seconds, 15.seconds], [job.timeout, job.backoff_base]
    assert_equal 15.seconds, Job.new.backoff_base
  end

  def test_loses_no_update_under_a_row_lock
    id = enqueue(1).first.id
    rivals = Array.new(4) do
      Thread.new do
        job = Job.find(id)
        job.with_lock { job.update!(priority: job.priority + 1) }
      end
    end
    rivals.each(&:join)
    assert_equal [4], jobs.pluck(:priority)
  end
end
